"""An episode and its rescue as a page plays them: actions, rewards, states and pictures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from protox_ray.agents.policy import Agent
from protox_ray.audits.replays import changed
from protox_ray.audits.rescue import Case, own_first
from protox_ray.data.pictures import data_uri
from protox_ray.errors import ProtoxError
from protox_ray.progress import log
from protox_ray.rollouts.game import Game
from protox_ray.rollouts.loop import new_games, roll_out

# Pictures are spread evenly, with all of those around the decisive step and the failure.
SPREAD, AROUND = 70, 8
MAX_SIDE = 360
LISTED_FEATURES = 8


def film(agents: Sequence[Agent], case: Case) -> dict[str, Any]:
    """The `failure`, and its `rescue` if it has one, which has no pictures before they part."""
    agents, outcome, rescue = own_first(agents, case.policy), case.outcome, case.rescue
    decisive = rescue.change.step if rescue else outcome.moment
    longest = max(outcome.steps, rescue.outcome.steps if rescue else 0)
    shown = set(range(0, longest, -(-longest // SPREAD)))
    for step in (decisive, outcome.moment):
        shown.update(range(step - AROUND, step + AROUND))
    takes = {"failure": _take(agents[0], outcome.seed, shown)}
    if rescue:
        player = changed(agents, np.array(takes["failure"]["actions"]), rescue.change)
        takes["rescue"] = _take(player, outcome.seed, {step for step in shown if step > decisive})
    names = [feature.name for feature in agents[0].interface.features or ()]
    states = [take.pop("states") for take in takes.values()]
    handed_over = bool(rescue and rescue.change.action is None)
    alike = agents[handed_over].interface.features == agents[0].interface.features
    listed = _telling(states, outcome.moment) if names and alike else []
    for take, seen in zip(takes.values(), states, strict=True):
        take["states"] = [[float(f"{value:.4g}") for value in seen[:, f]] for f in listed]
    return takes | {"features": [names[feature] for feature in listed]}


def _take(agent: Agent, seed: int, shown: set[int]) -> dict[str, Any]:
    """One episode. Picture `i` is the state in which step `i` is taken; the last is its end."""
    interface, actions, rewards, states = agent.interface, [], [], []
    with new_games(interface, [seed], render=interface.has_frames) as groups:
        (game,) = next(groups)
        camera = _Camera(working=interface.has_frames)
        camera.shoot(game, wanted=0 in shown)
        for _, step in roll_out([game], agent.policy):
            actions.append(np.reshape(step.executed, interface.actions.shape).tolist())
            rewards.append(float(f"{step.reward:.6g}"))
            states.append(step.view if interface.features else ())
            camera.shoot(game, wanted=game.steps in shown or game.over)
    states_seen = np.array(states, float)
    return {"actions": actions, "rewards": rewards, "states": states_seen, "frames": camera.frames}


class _Camera:
    """Many environments say that they render, and then can't without a display."""

    def __init__(self, working: bool) -> None:
        self.working = working
        self.frames: list[tuple[int, str]] = []

    def shoot(self, game: Game, wanted: bool) -> None:
        if not (self.working and wanted):
            return
        try:
            grey, rendered = game.pictures()
        except ProtoxError as error:
            log.warning("The page has no pictures of this episode. %s", error)
            self.working = False
            return
        picture = Image.fromarray(grey if rendered is None else rendered)
        picture.thumbnail((MAX_SIDE, MAX_SIDE), Image.Resampling.BOX)
        self.frames.append((game.steps, data_uri(np.asarray(picture))))


def _telling(takes: Sequence[np.ndarray], moment: int) -> list[int]:
    """The features in which a rescue differs most from its failure, or else that vary most."""
    failure, spread = takes[0], np.concatenate(takes).std(axis=0)
    shared = min(moment, *map(len, takes))
    apart = abs(failure[:shared] - takes[-1][:shared]).max(axis=0) / np.where(spread, spread, 1)
    return np.lexsort((spread == 0, -apart))[:LISTED_FEATURES].tolist()
