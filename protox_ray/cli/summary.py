"""Results as lines for the terminal."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from protox_ray.runs.result import Result

NEAREST = 3

_TREES = {"tree": "Tree", "refined": "Refined tree (a replacement, not an explanation)"}


def show(found: "Result") -> None:
    print(*result(found), f"Report: {found.folder}/report.html", sep="\n")


def returns(figures: Mapping[str, Any]) -> str:
    interval = figures["return_ci95"]
    spread = "" if interval is None else f" ± {interval:.1f}"
    return f"return {figures['return_mean']:.1f}{spread} over {figures['episodes']} episodes"


def result(figures: Mapping[str, Any]) -> Iterator[str]:
    """Whichever sections a `result.json` has."""
    if "agent" in figures:
        yield f"Agent: {returns(figures['agent'])}"
    for name, title in _TREES.items():
        if name in figures:
            yield from _tree(title, figures[name])
    if "prototypes" in figures:
        yield from _prototypes(figures["prototypes"])
    for model in figures.get("comparison", {}).get("models", ()):
        yield f"{model['model']}: {model['action_name']}, nearest to prototype {model['nearest']}"


def _tree(title: str, tree: Mapping[str, Any]) -> Iterator[str]:
    size = f"depth {tree['depth']}, {tree['leaves']} leaves, {tree['parameters']} parameters"
    yield f"{title}: {size}"
    if tree["verdict"]:
        verdict = "falls short of" if tree["verdict"] == "falls short" else tree["verdict"]
        yield f"  {returns(tree)}; it {verdict} the agent"
    yield f"  fidelity {tree['fidelity']:.3f} (a constant action: {tree['constant_fidelity']:.3f})"
    yield from (f"    {rule}" for rule in tree["rules"])


def _prototypes(model: Mapping[str, Any]) -> Iterator[str]:
    def share(key: str) -> str:
        return "none" if model[key] is None else f"{model[key]:.3f}"

    yield f"Prototypes: {model['count']}"
    yield (
        f"  fidelity {share('fidelity')}; at flip points {share('fidelity_flip')}; "
        f"on novel states {share('fidelity_novel')} ({model['novel_share']:.0%} are novel)"
    )
    yield (
        f"  a lookup table scores {share('lookup_fidelity')}, "
        f"the nearest training state {share('neighbour_fidelity')}"
    )
    if "return_mean" in model:
        yield f"  {returns(model)}"


def explanation(why: Mapping[str, Any]) -> Iterator[str]:
    yield (
        f"Episode {why['episode']}, step {why['episode_step']}: {why['action_name']} "
        f"(the agent: {why['agent_action_name']})"
    )
    if "path" in why:
        for split in why["path"]:
            answer = "yes" if split["holds"] else "no"
            yield f"  {answer:3}  {split['rule']}  (margin {split['margin']:+.4g})"
        yield f"  {why['leaf_share']:.0%} of visits end at this leaf."
    else:
        yield from _evidence(why)


def _evidence(why: Mapping[str, Any]) -> Iterator[str]:
    """Figure 1 in text: what speaks for the action, and why the runner-up lost."""
    evidence, prototypes = why["evidence"], why["prototypes"]
    best, second = sorted(range(len(evidence)), key=lambda action: -evidence[action])[:2]
    order = sorted(range(len(prototypes)), key=lambda index: -prototypes[index]["similarity"])
    for action in (best, second):
        yield f"  {why['action_names'][action]}: evidence {evidence[action]:.3f}"
        rest = evidence[action]
        for index in order[:NEAREST]:
            found = prototypes[index]
            similarity, weight = found["similarity"], found["weights"][action]
            rest -= similarity * weight
            yield (
                f"    {similarity:.3f} × {weight:+.3f} = {similarity * weight:+.3f}  prototype "
                f"{index} (episode {found['episode']}, step {found['step']})"
            )
        if len(order) > NEAREST:
            yield f"    {rest:+23.3f}  the other {len(order) - NEAREST}"
