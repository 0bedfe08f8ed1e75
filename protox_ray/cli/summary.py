"""Results as lines for the terminal."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from math import floor, log10
from typing import TYPE_CHECKING, Any

from protox_ray.cli.explanation import resting

if TYPE_CHECKING:
    from protox_ray.runs.result import Result

ACTIONS_SHOWN = 6

_UNNAMED = re.compile(r"(?<![\w.])x\[\d")
_TREES = {"tree": "Tree", "refined": "Refined tree (a replacement, not an explanation)"}


def show(found: "Result") -> None:
    print(*result(found), f"Report: {found.folder}/report.html", sep="\n")


def returns(figures: Mapping[str, Any]) -> str:
    """To a tenth, or to two digits of the interval where that is finer."""
    mean, interval = figures["return_mean"], figures["return_ci95"]
    digits_of, digits = (interval, 2) if interval else (abs(mean), 3)
    decimals = min(max(digits - 1 - floor(log10(digits_of)), 1), 9) if digits_of else 1
    spread = "" if interval is None else f" ± {interval:.{decimals}f}"
    episodes = f"{figures['episodes']} episode" + "s" * (figures["episodes"] != 1)
    return f"return {mean:.{decimals}f}{spread} over {episodes}"


def evaluation(figures: Mapping[str, Any]) -> Iterator[str]:
    yield returns(figures).capitalize()
    lengths, endings = figures["lengths"], Counter(figures["endings"])
    ended = " and ".join(f"{count:,} {ending}" for ending, count in sorted(endings.items()))
    span = " to ".join(f"{steps:,}" for steps in sorted({min(lengths), max(lengths)}))
    yield f"Episodes of {span} steps: {ended}"
    if "success_rate" in figures:
        yield f"is_success in {sum(figures['is_success']):,} of them"


def cautions(figures: Mapping[str, Any]) -> Iterator[str]:
    if figures["cautions"]:
        yield "Where not to trust it:"
        yield from (f"  - {caution}" for caution in figures["cautions"])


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
        if "looks_at" in model:
            yield f"  That {resting(model['looks_at'])}."
    yield from cautions(figures)


def _tree(title: str, tree: Mapping[str, Any]) -> Iterator[str]:
    from protox_ray.report.common.wording import (  # `--help` does without NumPy
        count,
        numbered_rules,
    )

    leaves, parameters = count(tree["leaves"], "leaf", "leaves"), tree["parameters"]
    yield f"{title}: depth {tree['depth']}, {leaves}, {parameters} parameters"
    if tree["verdict"]:
        verdict = "falls short of" if tree["verdict"] == "falls short" else tree["verdict"]
        verdict = "isn't shown to match" if tree.get("saves_a_premium") else verdict
        yield f"  {returns(tree)}; it {verdict} the agent"
    if tail := tree.get("tail"):
        yield f"  {_tail(tail, tree['stress'])}"
    yield f"  fidelity {tree['fidelity']:.3f} (a constant action: {tree['constant_fidelity']:.3f})"
    if len(taken := [row for row in tree.get("by_action", ()) if row["fidelity"] is not None]) > 1:
        rows = sorted(taken, key=lambda row: row["fidelity"])[:ACTIONS_SHOWN]
        listed = ", ".join(f"{row['action']!r} {row['fidelity']:.3f}" for row in rows)
        yield f"  by action, lowest first: {listed}" + ", …" * (len(taken) > ACTIONS_SHOWN)
    yield from (f"  {rule}" for rule in numbered_rules(tree["rules"], tree.get("leaf_lines", ())))
    if any(map(_UNNAMED.search, tree["rules"])):
        yield "  To have names in these rules, give --feature-names and --action-names."


def _tail(tail: Mapping[str, Any], stress: Mapping[str, Any] | None) -> str:
    worst, widest = tail["worst"][0], stress or tail
    tried = f"{stress['starts']:,} starts" if stress else f"{tail['episodes']:,} episodes"
    return (
        f"worst return {worst['return']:.4g} (seed {worst['seed']}; the agent "
        f"{worst['agent_return']:.4g}); {widest['failures']:,} failures in {tried}, "
        f"a true rate of at most {100 * widest['failure_rate_upper95']:.2g}%"
    )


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
    if maps := model.get("maps"):
        yield (
            f"  blanking what its map marks changes the agent's action in {maps['model']:.0%} of "
            f"states (the agent's own map {maps['agent']:.0%}, the busiest pixels "
            f"{maps['busiest']:.0%}, random patches {maps['random']:.0%})"
        )
    if "return_mean" in model:
        yield f"  {returns(model)}"
