"""The flags of `protox tree`."""

from typing import Annotated

from typer import Option

import protox_ray
from protox_ray.cli import options as o
from protox_ray.cli import subjects, summary


def tree(
    *,
    env: subjects.OptionalEnv,
    agent: subjects.OptionalAgent,
    data: subjects.OptionalData,
    out: o.Out = None,
    depth: Annotated[int | None, Option(help="Unset, the least that matches the agent.")] = None,
    sampler: Annotated[
        str | None, Option(help="iterative (the default), episodes, box or viper.")
    ] = None,
    learner: Annotated[str | None, Option(help="sparse (the default), opct or cart.")] = None,
    leaves: Annotated[
        str | None,
        Option(help="constant, linear (a controller in each leaf), or auto (the default)."),
    ] = None,
    max_parameters: Annotated[
        int | None, Option(help="The most numbers in the tree that aren't zero.")
    ] = None,
    max_leaves: Annotated[int | None, Option(help="The most leaves in the tree.")] = None,
    refine: Annotated[bool, Option("--refine", help="Also improve it on return.")] = False,
    max_terms: Annotated[
        int | None,
        Option(help="The most features that a split reads. Unset, 3 unless more earn more."),
    ] = None,
    ignore: Annotated[
        str | None, Option(metavar="A,B,…", help="Features that no rule may read.")
    ] = None,
    view: Annotated[
        str | None,
        Option(metavar="objects|MODULE:NAME", help="Other features than the agent's."),
    ] = None,
    history: Annotated[int | None, Option(help="Also read this many earlier steps.")] = None,
    max_env_steps: Annotated[int | None, Option(help="A limit on real steps.")] = None,
    require: Annotated[
        list[str] | None,
        Option(
            metavar="RULE",
            help="A rule that the tree is proved to keep, such as "
            "'never soc < 0.1 and action == discharge'. It repeats.",
            rich_help_panel="Rules",
        ),
    ] = None,
    error: o.Error = None,
    names: subjects.Names,
    settings: o.Settings,
) -> None:
    """Distil an oblique decision tree from an agent, or fit one to demonstrations."""
    flags = o.given(depth=depth, sampler=sampler, learner=learner, leaves=leaves)
    flags |= o.given(max_parameters=max_parameters, max_terms=max_terms, ignore=ignore, view=view)
    flags |= o.given(history=history, refine=refine or None, max_env_steps=max_env_steps)
    flags |= o.given(max_leaves=max_leaves, require=require, error=error)
    env, data = subjects.named(env, names), subjects.named(data, names)
    chosen = settings(protox_ray.fit_tree, **flags)
    summary.show(protox_ray.fit_tree(env, agent, data=data, out=out, **chosen))
