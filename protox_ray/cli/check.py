"""`protox check`: its flags, and its exit status."""

from collections.abc import Sequence
from typing import Annotated

from typer import Exit, Option

import protox_ray
from protox_ray.cli import options as o
from protox_ray.cli import subjects, summary

_RULES = "Rules"


def check(
    *,
    env: subjects.OptionalEnv,
    agent: Annotated[
        list[str] | None,
        Option(
            metavar="SOURCE",
            help="An agent, a tree or a prototype model, or a folder of checkpoints. It repeats.",
            rich_help_panel="Agent",
        ),
    ] = None,
    data: subjects.OptionalData,
    require: Annotated[
        list[str] | None,
        Option(
            metavar="RULE",
            help="Such as 'never speed > 3', 'return >= 200 in 99%' or 'mean return >= 70'. "
            "It repeats.",
            rich_help_panel=_RULES,
        ),
    ] = None,
    rules: Annotated[
        str | None,
        Option(metavar="FILE", help="A file with a rule to a line.", rich_help_panel=_RULES),
    ] = None,
    prove: Annotated[
        bool,
        Option("--prove", help="For a tree: a rule passes only if proved.", rich_help_panel=_RULES),
    ] = False,
    error: o.Error = None,
    baseline: Annotated[
        str | None,
        Option(
            metavar="SOURCE",
            help="Also require a return no worse than this agent's. --trust covers it too.",
            rich_help_panel=_RULES,
        ),
    ] = None,
    baseline_arg: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="As --agent-arg.", rich_help_panel=_RULES),
    ] = None,
    out: o.Out = None,
    junit: Annotated[
        str | None, Option(metavar="FILE", help="Also write the outcome as JUnit XML.")
    ] = None,
    episodes: Annotated[
        int | None, Option(help="Play just so many. Unset, until every rule is decided.")
    ] = None,
    max_env_steps: Annotated[
        int | None, Option(help="A limit on steps in all. Unset, 2 million for each agent.")
    ] = None,
    names: subjects.Names,
    agent_arg: o.AgentArg = None,
    trust: o.Trust = False,
    vecnormalize: o.VecNormalize = None,
    settings: o.Settings,
) -> None:
    """Check that agents keep your rules, and rank them. Exits with 1 unless all keep all."""
    sources: Sequence[str | None] = agent or [None]  # with none, an agent's flags are refused
    agents = [subjects.agent(source, agent_arg, trust, vecnormalize) for source in sources]
    other = subjects.second_agent("--baseline", baseline, baseline_arg, trust)
    limits = {"episodes": episodes, "max_env_steps": max_env_steps}
    proving = {"prove": prove or None, "error": error}
    chosen = settings(
        protox_ray.check, require=require, rules=rules, junit=junit, **limits, **proving
    )
    env, data = subjects.named(env, names), subjects.named(data, names)
    result = protox_ray.check(env, agent and agents, data=data, baseline=other, out=out, **chosen)
    summary.show(result)
    if not all(checked["passes"] for checked in result["check"]):
        raise Exit(1)
