"""What a decision surface is a picture of: its axes, and the slice in which it lies."""

from protox_ray.envs.actions import Choice
from protox_ray.report.common.scores import Figures
from protox_ray.report.common.wording import amount, count, shortened
from protox_ray.trees.model.named import NamedTree

NAMED = 6


def surface_caption(surfaces: Figures, named: NamedTree) -> str:
    used = {feature.name for feature in named.used_features}
    # An angle's cosine and sine are one axis, under the angle's name.
    read = used | {name[4:] for name in used if name.startswith(("cos_", "sin_"))}
    x, y = (shortened(name, 40) for name in surfaces["axes"])
    unread = [shortened(name, 40) for name in surfaces["axes"] if name not in read]
    sentences = [f"The actions over {x} and {y}."]
    if unread:
        sentences.append(f"The tree doesn't read {' or '.join(unread)}, though the agent may.")
    sentences.append("Dots are states from the agent's test episodes.")
    if surfaces["held"]:
        held = _held(surfaces["held"], read)
        sentences.append(f"This is one slice, with {held}, so most dots lie off it.")
    if len(named.actions) > 1 and not isinstance(named.actions, Choice):
        sentences.append(f"Only the first of the action's {len(named.actions)} parts is shown.")
    return " ".join(sentences)


def _held(values: dict[str, float], read: set[str]) -> str:
    """Only features that the tree reads are named."""
    named = [f"{shortened(n, 40)} at {amount(v)}" for n, v in values.items() if n in read][:NAMED]
    if not (others := len(values) - len(named)):
        return ", ".join(named)
    rest = count(others, "other feature") + (
        " at its median" if others == 1 else " at their medians"
    )
    return f"{', '.join(named)} and {rest}" if named else rest
