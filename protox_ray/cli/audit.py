"""`protox audit`: its flags, and its results as lines for the terminal."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from typer import Option

import protox_ray
from protox_ray.cli import options as o
from protox_ray.cli import subjects, summary
from protox_ray.errors import ProtoxError

WORST_SHOWN = 5
_AGAINST = "The other policy"


def audit(
    env: o.Env,
    agent: o.Agent,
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
        str | None,
        Option(
            metavar="RULE",
            help="'return<X', terminated, truncated or info:KEY. Unset, outliers in return.",
        ),
    ] = None,
    feature_names: o.FeatureNames = None,
    action_names: o.ActionNames = None,
    set_: o.Set = None,
    seed: o.Seed = None,
    env_arg: o.EnvArg = None,
    wrapper: o.Wrapper = None,
    agent_arg: o.AgentArg = None,
    trust: o.Trust = False,
    vecnormalize: o.VecNormalize = None,
    against_arg: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="As --agent-arg.", rich_help_panel=_AGAINST),
    ] = None,
    workers: o.Workers = None,
    address: o.Address = None,
) -> None:
    """Find where a policy fails, what its failures share, and which step would have saved them."""
    if against_arg and against is None:
        raise ProtoxError("--against-arg goes with --against, which isn't given.")
    result = protox_ray.audit(
        subjects.environment(env, env_arg, wrapper, **subjects.names(feature_names, action_names)),
        subjects.agent(agent, agent_arg, trust, vecnormalize),
        against=None if against is None else subjects.agent(against, against_arg, trust, None),
        out=out,
        **o.settings(protox_ray.audit, set_, episodes=episodes, fail=fail, seed=seed)
        | o.given(workers=workers, address=address),
    )
    print(*_lines(result), f"Report: {result.folder}/report.html", sep="\n")


def _lines(result: Mapping[str, Any]) -> Iterator[str]:
    """The page's sentences."""
    from protox_ray.report.audit import verdict as words
    from protox_ray.report.common.wording import amount, count

    figures = result["audit"]
    yield words.headline(figures)
    yield words.definition(figures)
    yield "Worst episodes:"
    for episode in figures["worst"][:WORST_SHOWN]:
        ending = f"{episode['ending']} after {count(episode['steps'], 'step')}"
        yield f"  seed {episode['seed']}: return {amount(episode['return'])}, {ending}"
    yield from words.comparison(figures)
    for rule in map(words.rule_words, figures["rules"]):
        yield f"{rule.title}: {rule.rule or rule.evidence}"
        if rule.rule:
            yield f"  {rule.evidence}"
    yield from words.rescues(figures)
    for case in [case for case in figures["decisive"] if case["rescue"]][:WORST_SHOWN]:
        whose = "" if case["policy"] == "agent" else " (the other policy's)"
        yield f"  seed {case['seed']}{whose}: {words.rescue_words(case)}"
    yield from summary.cautions(result)
