"""The one loop that plays. Evaluation, recording, exploration and audits all read its steps."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import repeat
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from protox_ray.agents.policy import Decision, Policy
from protox_ray.envs.atari.objects import OBJECTS
from protox_ray.envs.interface import Interface
from protox_ray.envs.make import make_env
from protox_ray.errors import ProtoxError, raised_by
from protox_ray.rollouts.game import Game
from protox_ray.rollouts.views import ViewedGame
from protox_ray.workers import chunks


class Step(NamedTuple):
    """What was seen, chosen and done at one step.

    Attributes:
        observation: What the driver sees, as a flat vector or a picture.
        view: What a tree reads.
        mask: The actions that were allowed, if the environment says.
        label: The choice of the labeller, or of the driver if nobody rides along.
        scores: That policy's score for each action, if it has any.
        executed: What the environment was given: the driver's choice, or noise.
    """

    observation: np.ndarray
    view: np.ndarray
    mask: np.ndarray | None
    label: Any
    scores: np.ndarray | None
    executed: Any
    reward: float

    @property
    def traced(self) -> tuple[Any, ...]:
        """What a trace keeps. The observation is left out, since it may be a stack of pictures."""
        return self.view, self.mask, self.label, self.scores, self.reward


@contextmanager
def new_games(
    interface: Interface,
    seeds: Sequence[int],
    *,
    width: int = 1,
    noise: float = 0.0,
    render: bool = False,
    players: Sequence[Policy | None] = (),
) -> Iterator[Iterator[list[Game]]]:
    """A game for each seed, in groups of `width`. Finish a group before you take the next.

    The environments are new, so nothing that this process played before can change the result.

    Args:
        players: Any that look past a view must be named, or a game of objects draws no pictures.
    """
    by_ram = interface.view is not None and interface.spec.preprocessing.view == OBJECTS
    watched = render or not by_ram or any(p is not None and p.looks_past_view for p in players)

    def start(env: gymnasium.Env, seed: int) -> Game:
        if interface.view is None:
            return Game(env, interface.actions, seed, noise)
        return ViewedGame(env, interface, seed, noise)

    with ExitStack() as stack:
        envs = [
            stack.enter_context(closing(make_env(interface.spec, render=render, watched=watched)))
            for _ in seeds[:width]
        ]
        yield (list(map(start, envs, group)) for group in chunks(seeds, width))


def roll_out(
    games: Sequence[Game], driver: Policy | None, labeller: Policy | None = None
) -> Iterator[tuple[Game, Step]]:
    """Play new games to their ends, in step with each other, and yield each step once it is taken.

    Args:
        driver: Chooses the actions. Without one, the games must be all noise.
        labeller: Sees every state as it comes, and says what it would have done. That is the only
            way to ask a policy with memory about states that another one led to.
    """
    driving = None if driver is None else driver.start_from([game.seed for game in games])
    riding = None if labeller is None or labeller is driver else labeller.start(len(games))
    live, apart = list(games), driver is not None and driver.looks_past_view
    while live:
        states, masks = observe(live)
        driven = None if driving is None else decide(driving, states, masks, live)
        labelled = driven if riding is None else decide(riding, states, masks, live)
        actions = repeat(None) if driven is None else driven.actions.tolist()
        labels, scores = labelled or (repeat(None), None)
        rows = zip(live, states, actions, labels, repeat(None) if scores is None else scores)  # noqa: B905
        for game, state, action, label, score in rows:
            seen, mask = game.observation if apart else state, game.mask
            yield game, Step(seen, state, mask, label, score, *game.step(action))
        going = [not game.over for game in live]
        if not all(going):
            live = [game for game in live if not game.over]
            for policy in (p for p in (driving, riding) if p is not None):
                policy.keep(np.array(going))


def observe(games: Sequence[Game]) -> tuple[np.ndarray, np.ndarray | None]:
    """The games' current states as one batch, checked, and their masks if they have any."""
    states = _observations(games)
    if games[0].view is not None:
        states = np.array([game.view for game in games])
    return states, None if games[0].mask is None else np.array([game.mask for game in games])


def _observations(games: Sequence[Game]) -> np.ndarray:
    try:
        states = np.array([game.observation for game in games])
    except ValueError:  # their shapes differ
        states = np.empty(0)
    if states.shape != (len(games), *(games[0].shape or ())):
        culprit = next(game for game in games if np.shape(game.observation) != game.shape)
        raise culprit.failure(
            f"The environment showed the shape {np.shape(culprit.observation)}, "
            f"not its space's {culprit.shape},"
        )
    if states.dtype.kind == "f" and np.count_nonzero(np.isfinite(states)) < states.size:
        culprit = next(game for game in games if not np.isfinite(game.observation).all())
        raise culprit.failure("The environment showed NaN or infinity")
    return states


def decide(
    policy: Policy, states: np.ndarray, masks: np.ndarray | None, games: Sequence[Game]
) -> Decision:
    """The policy's actions; if it fails, the message says in which episode."""
    if policy.looks_past_view:
        states = _observations(games)
    try:
        return policy.decide(states, masks)
    except ProtoxError as error:
        raise games[0].failure(str(error).removesuffix(".")) from error
    except Exception as error:
        raise games[0].failure(raised_by("The agent", error)) from error
