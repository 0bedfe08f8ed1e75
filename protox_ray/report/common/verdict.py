"""What the verdicts of all sections share."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from protox_ray.formats import Returns
from protox_ray.report.common.wording import amount, count, returns
from protox_ray.rollouts.verdict import JudgedReturns

FEW_EPISODES = 5
# A fall in fidelity of this much, as a share or in R², is worth a reader's attention.
NOTABLE_DROP = 0.05
# Under this an explanation is wrong so often that its rules or pictures are only a sketch.
LOW_FIDELITY = 0.8
# A model that keeps this much of the agent's lead over random play is only "a little" worse.
NEARLY_ALL = 0.95


@dataclass(frozen=True)
class Headline:
    """`sentence` is the headline, and `cautions` are reasons for distrust, the gravest first."""

    sentence: str
    cautions: list[str]

    @property
    def clauses(self) -> list[list[str]]:
        """Each in pieces, with its asides, the parts in brackets, at the odd positions."""
        clauses = re.split(r"(?<=\),) ", self.sentence)
        return [re.split(r"(\([^()]*\)[,.]?)", clause) for clause in clauses]


def is_above(value: float, ci95: float | None, mark: float) -> bool:
    """Whether a figure's whole interval lies above `mark`."""
    return value - (ci95 or 0.0) > mark


def how_it_plays(model: JudgedReturns, agent: Returns, random: float) -> str:
    figures = f"return {returns(model)} against {returns(agent)}; random {amount(random)}"
    return f"{standing(model, agent, random)} ({figures})"


def standing(model: JudgedReturns, agent: Returns, random: float) -> str:
    if model.verdict == "surpasses":
        return "plays better than the agent"
    if model.verdict == "matches":
        return "plays as well as the agent"
    loss, interval = model.loss_to(agent), model.lead_ci95 or 0.0
    if loss <= interval:  # which holds both a real loss and none
        return "may play worse than the agent"
    if loss + interval <= (1 - NEARLY_ALL) * (agent.return_mean - random):
        return "plays a little worse than the agent"
    return "plays worse than the agent"


def of_a_shortfall(model: JudgedReturns, agent: Returns, parts: str, setting: str) -> str:
    """`parts` are what it explains by, and `setting` counts its test episodes."""
    if (loss := model.loss_to(agent)) > (model.lead_ci95 or 0.0):
        return (
            f"It doesn't match the agent's return, so its {parts} may miss something that matters."
        )
    return (
        f"The test can't tell whether it matches the agent: it {'trails' if loss > 0 else 'leads'} "
        f"by {amount(abs(loss), model.lead_ci95)}. A higher {setting} may settle that."
    )


def of_a_weak_agent(agent: Returns, random: float) -> Iterator[str]:
    if not is_above(agent.return_mean, agent.return_ci95, random):
        yield "The agent doesn't clearly beat random play, so matching it means little."


def of_one_episode(episodes: int, aside: str = "") -> str:
    return (
        f"All {episodes:,} test episodes repeat one episode{aside}. The environment ignores its "
        "seed or has one start, so nothing here speaks for any other."
    )


def of_few_episodes(episodes: int, enough: int) -> Iterator[str]:
    if episodes < enough:
        intervals = "there are no intervals" if episodes == 1 else "the intervals are rough"
        yield f"It was tested on only {count(episodes, 'episode')}, so {intervals}."
