"""What `protox explain` gives, as lines for the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any


def lines(why: Mapping[str, Any]) -> Iterator[str]:
    agents = "" if why["agent_action"] is None else f" (the agent: {why['agent_action_name']})"
    yield f"Episode {why['episode']}, step {why['episode_step']}: {why['action_name']}{agents}"
    if "path" in why:
        yield from _path(why)
        yield from _counterfactual(why["counterfactual"])
    else:
        yield from _evidence(why)


def _path(why: Mapping[str, Any]) -> Iterator[str]:
    for split in why["path"]:
        answer = "yes" if split["holds"] else "no"
        yield f"  {answer:3}  {split['rule']}  (margin {split['margin']:+.4g})"
    if why["leaf_share"] is not None:
        yield f"  {why['leaf_share']:.0%} of visits end at this leaf."


def _counterfactual(found: Mapping[str, Any] | None) -> Iterator[str]:
    if found is None:
        yield "No change within the observation space gives another action."
        return
    yield f"The smallest change that gives another action, {found['action_name']}:"
    for change in found["changes"]:
        was, to = change["from"], change["to"]
        moved = f"{was} to {to}" if isinstance(to, str) else f"{was:.6g} to {to:.10g}"
        yield f"  {change['feature']} from {moved}"
    if agent := found["agent"]:
        before, there = agent["action_before_name"], agent["action_name"]
        if agent["changes"]:
            yield f"The agent changes its mind there too, from {before} to {there}."
        else:
            further = agent["changes_at"]
            later = f" It does at {further:g} times the change." if further else ""
            yield f"The agent doesn't change its mind there: it takes {there}.{later}"


def _evidence(why: Mapping[str, Any]) -> Iterator[str]:
    """Figure 1 in text: what speaks for the action, and why the runner-up lost."""
    import numpy as np

    from protox_ray.prototypes.evidence import reasoning

    prototypes = why["prototypes"]
    similarities = np.array([found["similarity"] for found in prototypes])
    sums = reasoning(similarities, np.array([found["weights"] for found in prototypes]))
    for side, action in enumerate(sums["actions"]):
        yield f"  {why['action_names'][action]}: evidence {sums['total'][side]:.3f}"
        for near in sums["nearest"]:
            found = prototypes[near["index"]]
            yield (
                f"    {near['similarity']:.3f} × {near['weights'][side]:+.3f} = "
                f"{near['evidence'][side]:+.3f}  prototype {near['index']} "
                f"(episode {found['episode']}, step {found['step']})"
            )
        if sums["others"]:
            yield f"    {sums['rest'][side]:+23.3f}  the other {sums['others']}"
