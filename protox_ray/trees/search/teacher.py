"""An agent as the teacher of a tree that reads a view, or that takes some actions for one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from protox_ray.agents.policy import Agent, Decision, Policy
from protox_ray.agents.trained_range import TrainedRange
from protox_ray.envs.actions import Actions, Choice
from protox_ray.envs.atari.objects import BUILT_IN_VIEWS
from protox_ray.envs.batches.batch import Seen
from protox_ray.envs.observations.nearest import NearestFeature, nearest_in, with_nearest
from protox_ray.envs.observations.view_functions import given_view
from protox_ray.errors import ProtoxError, suggest
from protox_ray.rollouts.views import extended, viewed
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.settings import TreeSettings

# Groups of a choice's values. The first of each stands for them all.
Groups = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Teacher(Policy):
    """Plays as `policy` does. Only what a tree is taught, and measured by, is `merged`.

    Attributes:
        looks_past_view: Whether the tree's states aren't what it sees. It can then only be asked
            as an episode goes on, like a policy with memory.
        nearest: The last features of the tree's states, which the agent isn't shown.
        input_type: The type in which it is shown the rest.
    """

    policy: Policy
    actions: Actions
    same_actions: Groups = ()
    looks_past_view: bool = False
    nearest: tuple[NearestFeature, ...] = ()
    input_type: DTypeLike = float

    def _inputs(self, states: np.ndarray) -> np.ndarray:
        return states[:, : -len(self.nearest)].astype(self.input_type) if self.nearest else states

    def completed(self, states: np.ndarray) -> np.ndarray:
        """Made-up states, with the features of their lists worked out again."""
        return with_nearest(self._inputs(states), self.nearest)

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        return self.policy.act(self._inputs(states), masks)

    def decide(self, states: np.ndarray, masks: np.ndarray | None = None) -> Decision:
        return self.policy.decide(self._inputs(states), masks)

    def respond(self, seen: Seen) -> Decision:
        sees_less = self.looks_past_view or self.nearest
        return self.policy.respond(seen._replace(states=seen.observations) if sees_less else seen)

    @property
    def batched(self) -> bool:  # type: ignore[override]
        return self.policy.batched

    @property
    def reads_seat(self) -> bool:  # type: ignore[override]
        return self.policy.reads_seat

    @property
    def trained_on(self) -> TrainedRange | None:  # type: ignore[override]
        return self.policy.trained_on

    @property
    def remembers(self) -> bool:
        return self.looks_past_view or self.policy.remembers

    @property
    def plays_side_by_side(self) -> bool:
        return self.policy.plays_side_by_side

    @property
    def labeller(self) -> Policy:
        """Gives the actions that a tree is taught, where those aren't the ones that it plays."""
        return self

    def start(self, episodes: int) -> Policy:
        return replace(self, policy=self.policy.start(episodes))

    def keep(self, going: np.ndarray) -> None:
        self.policy.keep(going)

    def merged(self, chosen: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        return merged(chosen, masks, self.actions, self.same_actions)


def merged(
    chosen: np.ndarray, masks: np.ndarray | None, actions: Actions, same_actions: Groups
) -> np.ndarray:
    """Each action as the first of its group that the mask allows."""
    firsts = chosen.copy()
    for group in same_actions:
        assert isinstance(actions, Choice)
        members, rows = np.array(group), np.isin(chosen, group)
        first = 0 if masks is None else masks[rows][:, actions.index(members)].argmax(axis=1)
        firsts[rows] = members[first]
    return firsts


def own_policy(policy: Policy) -> Policy:
    """The agent's own policy, whether or not it teaches."""
    return policy.policy if isinstance(policy, Teacher) else policy


def as_teacher(agent: Agent, settings: TreeSettings) -> Agent:
    """The agent in the environment as the tree reads it, or a refusal."""
    view = None if settings.view is None else given_view(settings.view)
    interface, same = agent.interface, settings.same_actions
    if view in BUILT_IN_VIEWS and "same_actions" not in settings.model_fields_set:
        named = set(interface.actions.names)  # a wrapper may have other actions than the game's
        groups = BUILT_IN_VIEWS[view].of_game(interface.spec.id).same_actions
        same = tuple(g for g in groups if named.issuperset(g))
    agent = replace(agent, interface=interface.under(settings.max_env_steps))
    return teaching(agent, view, settings.history, groups_of(same, interface.actions))


def teaching(agent: Agent, view: str | None, history: int, same_actions: Groups) -> Agent:
    original = agent.interface
    if original.view is not None and (view or history):
        raise ProtoxError("This agent is a tree with a view of its own, so it can't teach another.")
    interface = viewed(original, view, history)
    if interface is original and not same_actions:
        return agent
    teacher = Teacher(agent.policy, original.actions, same_actions, interface is not original)
    return replace(agent, policy=teacher, interface=interface)


def teaching_nearest(
    agent: Agent, nearest: tuple[NearestFeature, ...], input_type: DTypeLike
) -> Agent:
    """The agent as the teacher of a tree that also reads these features of a list of objects."""
    if not nearest:
        return agent
    policy, interface = agent.policy, agent.interface
    teacher = policy if isinstance(policy, Teacher) else Teacher(policy, interface.actions)
    teacher = replace(teacher, nearest=nearest, input_type=input_type)
    return replace(agent, policy=teacher, interface=extended(interface, nearest))


def sharing_nearest(agent: Agent, others: Sequence[Agent], rules: Sequence[str]) -> Agent:
    """The agent as ever, with the features of the other trees' lists that these rules name."""
    own, named = agent.interface.features or (), dict[str, NearestFeature]()
    for theirs in (other.interface.features or () for other in others):
        for feature in nearest_in(theirs):
            end = max(feature.sources) + 1
            if own[:end] == theirs[:end] and any(feature.name in rule for rule in rules):
                named.setdefault(feature.name, feature)
    added = tuple(named[name] for name in named if name not in [feature.name for feature in own])
    if not added:
        return agent
    if not isinstance(agent.policy, Tree):
        return teaching_nearest(agent, added, agent.interface.bounds()[0].dtype)
    tree = agent.policy.on_columns(list(range(len(own))), len(own) + len(added))
    return replace(agent, policy=tree, interface=extended(agent.interface, added))


def groups_of(given: Sequence[Sequence[int | str]], actions: Actions) -> Groups:
    """A user's groups of actions, by name or by number, as values."""
    if not given:
        return ()
    if not isinstance(actions, Choice):
        raise ProtoxError(f"same_actions is for one discrete choice, and there are {actions}.")
    values: dict[int | str, int] = dict(zip(actions.names, actions.values, strict=True))
    values |= {value: value for value in actions.values}
    listed = [action for group in given for action in group]
    for action in listed:
        if action not in values:
            hint = suggest(str(action), map(str, values))
            raise ProtoxError(f"same_actions has {action!r}, which isn't an action. {hint}")
    if len({values[action] for action in listed}) < len(listed) or min(map(len, given)) < 2:
        raise ProtoxError(
            "same_actions takes groups of two actions or more, and none twice: [[0, 1], [2, 4]]."
        )
    return tuple(tuple(values[action] for action in group) for group in given)
