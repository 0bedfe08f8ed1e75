"""The flags of `protox tree`."""

from typing import Annotated

from typer import Option

import protox_ray
from protox_ray.cli import options as o
from protox_ray.cli import subjects, summary


def tree(
    env: o.Env = None,
    agent: o.Agent = None,
    data: o.Data = None,
    out: o.Out = None,
    depth: Annotated[int | None, Option(help="Unset, the least that matches the agent.")] = None,
    sampler: Annotated[
        str | None, Option(help="iterative (the default), episodes, box or viper.")
    ] = None,
    learner: Annotated[str | None, Option(help="sparse (the default), opct or cart.")] = None,
    leaves: Annotated[
        str | None, Option(help="constant (the default), or linear: a controller in each leaf.")
    ] = None,
    max_parameters: Annotated[
        int | None, Option(help="The most numbers in the tree that aren't zero.")
    ] = None,
    refine: Annotated[bool, Option("--refine", help="Also improve it on return.")] = False,
    max_terms: Annotated[int | None, Option(help="The most features that a split reads.")] = None,
    ignore: Annotated[
        str | None, Option(metavar="A,B,…", help="Features that no rule may read.")
    ] = None,
    view: Annotated[
        str | None,
        Option(metavar="objects|MODULE:NAME", help="Other features than the agent's."),
    ] = None,
    history: Annotated[int | None, Option(help="Also read this many earlier steps.")] = None,
    max_env_steps: Annotated[int | None, Option(help="A limit on real steps.")] = None,
    feature_names: o.FeatureNames = None,
    action_names: o.ActionNames = None,
    set_: o.Set = None,
    seed: o.Seed = None,
    env_arg: o.EnvArg = None,
    wrapper: o.Wrapper = None,
    agent_arg: o.AgentArg = None,
    trust: o.Trust = False,
    vecnormalize: o.VecNormalize = None,
    data_arg: o.DataArg = None,
    workers: o.Workers = None,
    address: o.Address = None,
) -> None:
    """Distil an oblique decision tree from an agent, or fit one to demonstrations."""
    names = subjects.names(feature_names, action_names)
    settings = o.settings(protox_ray.fit_tree, set_, depth=depth, sampler=sampler, learner=learner)
    settings |= o.given(refine=refine or None, max_env_steps=max_env_steps, seed=seed)
    settings |= o.given(max_terms=max_terms, ignore=ignore, view=view, history=history)
    settings |= o.given(leaves=leaves, max_parameters=max_parameters)
    result = protox_ray.fit_tree(
        subjects.environment(env, env_arg, wrapper, **names),
        subjects.agent(agent, agent_arg, trust, vecnormalize),
        data=subjects.data(data, data_arg, **names),
        out=out,
        **settings | o.given(workers=workers, address=address),
    )
    summary.show(result)
