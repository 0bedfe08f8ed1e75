"""A check."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from protox_ray.audits.checks.figures import AgentCheck, RuleCheck
from protox_ray.report.check import verdict as words
from protox_ray.report.common.commands import command_line
from protox_ray.report.section import Section


class CheckSection(Section):
    title = "Check"
    about = "shows whether the rules that were set for {agent} are kept"
    assets = ("style.css",)

    @cached_property
    def checks(self) -> list[AgentCheck]:
        return words.checks_in(self.result)

    def headline(self) -> str:
        return words.headline(self.checks)

    def cautions(self) -> Iterable[str]:
        yield from words.cautions(self.checks, of_log="data" in self.result["settings"])
        if self._errors:
            off = " and ".join(f"{name} up to {size:g}" for name, size in self._errors.items())
            yield f"In play, the policy read {off} off, at random. Its return is with that noise."

    @property
    def _errors(self) -> dict[str, float]:
        return self.result["settings"]["check"].get("error") or {}

    def summary(self) -> Iterator[str]:
        several = len(self.checks) > 1
        for place, check in enumerate(self.checks, 1):
            if several:
                outcome = ("passes" if check.passes else "doesn't pass") + ", "
                earns = f"{outcome * bool(check.requirements)}mean return {words.returns(check)}."
                yield f"{place}. {check.agent}: {earns} {words.ties(self.checks, check)}".strip()
            for rule in check.requirements:
                yield f"  {words.status(rule)}: {rule.rule}"
                yield from (
                    f"    {s}" for s in (words.evidence(check, rule), words.example(rule)) if s
                )
        if not several and self.checks[0].return_mean is not None:
            yield f"The mean return is {words.returns(self.checks[0])}."

    def view(self) -> Any:
        return words

    def commands(self, check: AgentCheck, rule: RuleCheck) -> list[tuple[str, str]]:
        """What to run next about a violation, each with what it is for."""
        settings, example = self.result["settings"], rule.example
        if example is None or "env" not in settings or self._errors:
            return []
        agent = settings.get("agent") or settings["agents"][self.checks.index(check)]
        record = example.replays and command_line("record", settings, agent, seeds=example.seed)
        audit = rule.event and command_line("audit", settings, agent, fail=rule.event)
        offered = {"To store that episode": record, "To find what leads to it": audit}
        return [(purpose, line) for purpose, line in offered.items() if line]
