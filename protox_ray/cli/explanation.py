"""What `protox explain` gives, as lines for the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from protox_ray.cli.summary import cautions


def lines(why: Mapping[str, Any]) -> Iterator[str]:
    agents = "" if why["agent_action"] is None else f" (the agent: {why['agent_action_name']})"
    yield f"Episode {why['episode']}, step {why['episode_step']}: {why['action_name']}{agents}"
    if "path" in why:
        yield from _path(why)
        yield from _counterfactual(why["counterfactual"], linear="controller" in why)
    else:
        yield from _evidence(why)
    yield from cautions(why["cautions"])


def _path(why: Mapping[str, Any]) -> Iterator[str]:
    for split in why["path"]:
        answer = "yes" if split["holds"] else "no"
        margin = "" if split.get("categorical") else f"  (margin {split['margin']:+.4g})"
        yield f"  {answer:3}  {split['rule']}{margin}"
    if why["leaf_share"] is not None:
        yield f"  {why['leaf_share']:.0%} of visits end at this leaf."
    for part in why.get("controller", ()):
        added = ", ".join(f"{name} {term:+.3g}" for name, term in part["terms"].items())
        yield f"  {part['rule']}"
        yield from [f"       what each term adds here: {added}"] * bool(added)


def _counterfactual(found: Mapping[str, Any] | None, linear: bool) -> Iterator[str]:
    """A linear leaf's action follows every change, so what is sought there is another leaf."""
    effect = "leads to another controller" if linear else "gives another action"
    if found is None:
        yield f"No change within the observation space {effect}."
        return
    yield f"The smallest change that {effect}, {found['action_name']}:"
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
    from protox_ray.prototypes.explain.evidence import reasoning_in
    from protox_ray.report.prototypes.reasons import reasons

    prototypes, sums = why["prototypes"], reasoning_in(dict(why))
    for side, action in enumerate(sums["actions"]):
        yield f"  {why['action_names'][action]}: evidence {sums['total'][side]:.3f}"
        for term in sums["deciding"]:
            found = prototypes[term["index"]]
            yield (
                f"    {term['similarity']:.5f} × {term['weights'][side]:+.3f} = "
                f"{term['evidence'][side]:+.3f}  prototype {term['index']} "
                f"(episode {found['episode']}, step {found['step']})"
            )
        if sums["others"]:
            yield f"    {sums['rest'][side]:+25.3f}  the other {len(sums['others'])}"
    yield from (f"  {sentence}" for sentence in reasons(why))
