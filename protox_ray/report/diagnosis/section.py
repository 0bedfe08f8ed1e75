"""A diagnosis."""

import shlex
from collections.abc import Iterator
from functools import cached_property

from protox_ray.audits.diagnosis.figures import Cause, Diagnosis
from protox_ray.audits.diagnosis.search import WORTH_NAMING
from protox_ray.audits.diagnosis.undoing import ADAPTER_FILE
from protox_ray.report.common import wording
from protox_ray.report.common.commands import command_line
from protox_ray.report.common.scores import Score, Scoreboard, scoreboard
from protox_ray.report.common.verdict import FEW_EPISODES, of_few_episodes
from protox_ray.report.section import Section
from protox_ray.storage import Location

# The headline spells out so many causes.
_IN_HEADLINE = 2


class DiagnosisSection(Section):
    title = "Diagnosis"
    about = "shows whether {agent} fails in this environment, and why"
    assets = ("style.css",)

    @cached_property
    def found(self) -> Diagnosis:
        return Diagnosis.model_validate(self.result["diagnosis"])

    def headline(self) -> str:
        found, causes = self.found, self.found.causes
        earns = f"earns {wording.rough(found.return_mean)} here{self._against()}"
        if not causes:
            verdict = "Nothing is wrong" if found.is_wrong is False else "No cause was found"
            return f"{verdict}: the agent {earns}."
        said = [cause.sentence for cause in causes[:_IN_HEADLINE]]
        if more := len(causes) - len(said):
            said.append(
                f"There {'is' if more == 1 else 'are'} {wording.count(more, 'more cause')}."
            )
        mended = f"; with the adapter it earns {wording.rough(found.mended_return)}"
        return f"{' '.join(said)} The agent {earns}{mended * self.has_adapter}."

    def _against(self) -> str:
        found = self.found
        if found.standard is None:
            return ""
        where = "in training" if self._is_from_file else "at home"
        where = "for a solved task" if found.home_return is None else where
        return f", against {wording.rough(found.standard)} {where}"

    @property
    def _is_from_file(self) -> bool:
        return self.found.home != "environment" and self.found.home_ci95 is None

    @property
    def _earns_a_little_less(self) -> bool:
        found, standard = self.found, self.found.standard or 0
        return standard - found.return_mean > WORTH_NAMING * abs(standard - found.random_return)

    @property
    def has_adapter(self) -> bool:
        return any(cause.in_adapter for cause in self.found.causes)

    def cautions(self) -> Iterator[str]:
        found = self.found
        if not found.finished:
            yield "The steps ran out before the search had ended. Raise --max-env-steps."
        if any(not cause.proved and cause.kind != "dynamics" for cause in found.causes):
            yield "A cause that isn't proved rests on the statistics, and may be harmless."
        if found.is_wrong is None and found.standard is not None:
            yield "The return here is lower, but by no more than luck. Raise test_episodes to tell."
        if found.is_wrong is False and self._earns_a_little_less:
            yield (
                "It earns a little less here. No cause is sought for a loss of under a tenth of "
                "its lead over random play, so a mistake that it mostly copes with isn't ruled out."
            )
        if found.standard is None and self.has_adapter:
            yield "Nothing tells what the agent earns where it works, so more may be wrong."
        elif found.home is None and found.is_wrong is not False and not found.is_mended:
            yield (
                "Without --home, the search has only the agent's file and guesses to go by, and "
                "misses much. Give the environment in which it works, or a recording made there."
            )
        if found.standard is not None and found.standard <= found.random_return:
            yield "Random actions earn as much here as the agent does where it is said to work."
        yield from of_few_episodes(found.episodes, FEW_EPISODES)

    def summary(self) -> Iterator[str]:
        for cause in self.found.causes:
            yield f"  {cause.kind}: {cause.sentence}"
            yield f"    {self.proof(cause)}"
        if self.has_adapter:
            yield f"Adapter: {self.stored.path(ADAPTER_FILE)}"

    def boards(self) -> list[Scoreboard]:
        found, home = self.found, "In training" if self._is_from_file else "At home"
        scores = [
            Score(home, found.home_return, found.home_ci95),
            Score("Here", found.return_mean, found.return_ci95),
            Score(
                "With the adapter",
                found.mended_return if self.has_adapter else None,
                found.mended_ci95,
            ),
            Score("Random actions", found.random_return, baseline=True),
        ]
        note = f"Over {wording.count(found.episodes, 'test episode')}, kept out of the search."
        return [scoreboard("Mean return", note, scores, wording.amount)]

    @staticmethod
    def proof(cause: Cause) -> str:
        if cause.return_with is None or cause.return_without is None:
            if cause.kind == "dynamics":
                return "This is what is left once no other cause has accounted for the loss."
            return "Not proved: it can't be undone here, and wasn't made at home."
        bad, good = wording.rough(cause.return_with), wording.rough(cause.return_without)
        change = {
            "undone": f"undoing it here takes the return from {bad} to {good}",
            "made": f"making it at home takes the return there from {good} to {bad}",
        }[cause.test or "made"]
        cost = wording.amount(cause.cost, cause.cost_ci95)
        return f"{'Proved' if cause.proved else 'Not proved'}: {change}, so it costs {cost}."

    def details(self, cause: Cause) -> list[tuple[str, str]]:
        """Each name with its own value, where the sentence couldn't hold them all."""
        values = (
            cause.value if isinstance(cause.value, list) else [cause.value] * len(cause.features)
        )
        if cause.kind == "argument" or len(cause.features) < 3:
            return []
        word = "at place " if cause.kind.endswith("order") else ""
        shown = ["" if value is None else f"{word}{value:.4g}" for value in values]
        return list(zip(cause.features, shown, strict=True))

    def command(self) -> str | None:
        """What plays the test episodes again, inside the adapter."""
        settings, folder = self.result["settings"], self.stored.files
        if not (isinstance(folder, Location) and folder.is_local):
            return None
        flags = {
            "wrapper": "adapter:wrap",
            "episodes": self.found.episodes,
            "seed": settings["seed"],
        }
        unnamed = {"env": settings["env"] | {"feature_names": None, "action_names": None}}
        line = command_line("evaluate", settings | unnamed, settings["agent"], **flags)
        return line and f'PYTHONPATH={shlex.quote(folder.path)}:"$PYTHONPATH" {line}'
