"""The flags of `protox audit`."""

from typing import Annotated

from typer import Option

import protox_ray
from protox_ray.cli import options as o
from protox_ray.cli import subjects, summary
from protox_ray.errors import ProtoxError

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
    summary.show(result)
