"""What each number that an exported tree takes and gives stands for."""

from collections.abc import Iterator

from protox_ray.envs.actions import Choice, DiscreteActions
from protox_ray.trees.export.inputs import expression, notes
from protox_ray.trees.model.named import NamedTree


def legend(named: NamedTree) -> Iterator[str]:
    """Lines of ASCII. A user's name is quoted, so that none ends a line or continues one."""
    actions = named.actions
    yield from ("A decision tree, written by protox-ray.", "")
    if named.preprocessing.stack > 1:
        yield f"The last {named.preprocessing.stack} observations are joined, oldest first."
    yield from notes(named)
    for column, feature in enumerate(named.inputs):
        read = expression(named, column)
        read = read if feature.equals is None else f"1 if {read}, else 0"
        yield f"state[{column}] is {feature.name!a}: {read}"
    yield from (f"It works out {feature.name!a} itself." for feature in named.nearest)
    yield ""
    if isinstance(actions, Choice):
        yield from (f"action {value} is {actions.describe(value)!a}" for value in actions.values)
    else:
        yield from (f"action[{index}] is {name!a}" for index, name in enumerate(actions.names))
    yield ""
    if not named.masked:
        yield "This tree takes no notice of a mask."
        return
    assert isinstance(actions, DiscreteActions)
    flags = ((index, value) for index, part in enumerate(actions.parts) for value in part.values)
    for flag, (index, value) in enumerate(flags):
        subject = "action" if isinstance(actions, Choice) else f"action[{index}] ="
        yield f"mask[{flag}] allows {subject} {value}"
