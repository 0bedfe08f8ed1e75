"""The flags of `protox stress`."""

from typing import Annotated

from typer import Option

import protox_ray
from protox_ray.cli import options as o
from protox_ray.cli import subjects, summary

_BREAKING, _AGAINST = "What breaks it, in place of a lower return", "The other policy"


def stress(
    *,
    env: subjects.Env,
    agent: subjects.Agent,
    vary: Annotated[
        list[str] | None,
        Option(metavar="KEY=LO..HI", help="An argument of the environment to change. It repeats."),
    ] = None,
    fail: Annotated[
        list[str] | None,
        Option(
            metavar="CONDITION",
            help="What fails an episode, as for audit. It is broken when it has lost a tenth of "
            "its good episodes. It repeats.",
            rich_help_panel=_BREAKING,
        ),
    ] = None,
    require: Annotated[
        list[str] | None,
        Option(metavar="RULE", help="As for check. It repeats.", rich_help_panel=_BREAKING),
    ] = None,
    against: Annotated[
        str | None,
        Option(
            metavar="SOURCE",
            help="A tree or another agent, to meet the same changes. --trust covers it too.",
            rich_help_panel=_AGAINST,
        ),
    ] = None,
    against_arg: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="As --agent-arg.", rich_help_panel=_AGAINST),
    ] = None,
    out: o.Out = None,
    episodes: Annotated[
        int | None, Option(help="The most at one size. More narrow the intervals. Unset, 80.")
    ] = None,
    max_env_steps: Annotated[
        int | None, Option(help="A limit on steps in all. Unset, 2 million.")
    ] = None,
    names: subjects.Names,
    trust: o.Trust = False,
    settings: o.Settings,
) -> None:
    """Find how much noise, delay and other change a policy stands, and which features it needs."""
    other = subjects.second_agent("--against", against, against_arg, trust)
    limits = {"episodes": episodes, "max_env_steps": max_env_steps}
    chosen = settings(protox_ray.stress, vary=vary, fail=fail, require=require, **limits)
    env = subjects.named(env, names)
    summary.show(protox_ray.stress(env, agent, against=other, out=out, **chosen))
