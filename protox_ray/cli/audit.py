"""The flags of `protox audit`."""

from typing import Annotated

from typer import Option

import protox_ray
from protox_ray.cli import options as o
from protox_ray.cli import subjects, summary

_AGAINST = "The other policy"


def audit(
    *,
    env: subjects.OptionalEnv,
    agent: subjects.OptionalAgent,
    data: subjects.OptionalData,
    against: Annotated[
        str | None,
        Option(
            metavar="SOURCE",
            help="A tree or another agent, to play from the same starts. --trust covers it too.",
            rich_help_panel=_AGAINST,
        ),
    ] = None,
    out: o.Out = None,
    episodes: Annotated[int | None, Option(help="Unset, more where they are cheap.")] = None,
    fail: Annotated[
        list[str] | None,
        Option(
            metavar="CONDITION",
            help="Such as 'return < 200', terminated, info.crashed or 'speed > 3'. It repeats. "
            "Unset, the task's own is_success or reward_threshold.",
        ),
    ] = None,
    max_env_steps: Annotated[
        int | None, Option(help="A limit on steps, replays included. Unset, 600,000.")
    ] = None,
    search: Annotated[
        int | None,
        Option(
            metavar="EPISODES",
            help="Also search for a failing start, in so many. Unset, up to 500 if none failed.",
        ),
    ] = None,
    view: Annotated[
        str | None,
        Option(metavar="objects|MODULE:NAME", help="Other features to explain failures in."),
    ] = None,
    names: subjects.Names,
    trust: o.Trust = False,
    against_arg: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="As --agent-arg.", rich_help_panel=_AGAINST),
    ] = None,
    settings: o.Settings,
) -> None:
    """Find where a policy fails, what its failures share, and which step would have saved them."""
    other = subjects.second_agent("--against", against, against_arg, trust)
    limits = {"episodes": episodes, "max_env_steps": max_env_steps}
    chosen = settings(protox_ray.audit, fail=fail, view=view, search=search, **limits)
    env, data = subjects.named(env, names), subjects.named(data, names)
    summary.show(protox_ray.audit(env, agent, data=data, against=other, out=out, **chosen))
