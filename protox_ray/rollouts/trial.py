"""Trying an environment before it is played: do its episodes follow from their seeds?

One episode is played in a copy that has played another, and then again, by its actions, in a new
copy. A generator that was seeded once or never, a scene that moves on at each reset, and a wrapper
that learns as it goes all make the two differ. What they decide may be too rare to show in one
episode, so the two copies' generators and counters are compared as well.
"""

import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile
from typing import Any

import numpy as np

from protox_ray.agents.policy import Policy
from protox_ray.envs.atari.games import is_atari
from protox_ray.envs.batches.starting import start
from protox_ray.envs.closing import closing
from protox_ray.envs.findings import Findings
from protox_ray.envs.inner_state import InnerState, inner_state
from protox_ray.envs.interface import Interface
from protox_ray.envs.live import Live, is_small_plain_object
from protox_ray.envs.make import make_for_play
from protox_ray.envs.tasks.mario import is_mario
from protox_ray.errors import ProtoxError
from protox_ray.rollouts.loop import decide, roll_out
from protox_ray.rollouts.views import Viewer
from protox_ray.seeds import restoring_global_generators, seed_global_generators
from protox_ray.workers import Map, in_this_process

# Far from the seeds that users play.
SEEDS = (10**9, 10**9 + 1)
# The steps of the episode that is compared, and of the one before, which only has to leave traces.
STEPS, FIRST_STEPS = 500, 50
# Where a counter outlasts a reset, the episode is played again this often, in each scene.
SCENES = 100
# All that takes at most this many steps, and this share of a limit on them.
MOST_STEPS, SHARE = 5000, 0.02
# Only a slow simulator meets this limit, which keeps the scenes within a worker's timeout.
SCENES_SECONDS = 20

_TASK = f"the trial episodes with seeds {SEEDS[0]} and {SEEDS[1]}"
_UNSEEDED = (
    "The environment's episodes don't follow from their seeds: it draws numbers that reset(seed) "
    "doesn't decide, or it or a wrapper carries something over from one episode to the next, such "
    "as a scene or running statistics. So they were played one after another in one copy of it, "
    "without workers. Policies weren't compared on the same starts, and no seed replays an episode."
)


def workers_for(
    interface: Interface, workers: Map, policy: Policy | None = None, step_limit: int | None = None
) -> Map:
    """Where this environment may be played. The first time, that takes its trial, with `policy`.

    Each worker's copy of one that doesn't follow its seed could repeat the others' episodes.
    """
    findings, name = interface.findings, interface.spec.id
    if isinstance(name, Live) and name.is_borrowed:
        workers = in_this_process(workers)
    if findings.trial_steps is None and _is_stock(interface):
        findings.trial_steps = 0
    if findings.trial_steps is None:
        steps = min(MOST_STEPS, int(SHARE * step_limit)) if step_limit else MOST_STEPS
        # On a worker, so that an environment that hangs or crashes is dealt with as ever.
        trial = _Trial(replace(interface, plays_every_copy=False), policy, steps)
        # Only a function may hold a user's code: Ray Client's server opens the tasks without it.
        (found,) = workers(lambda _: trial.run(), [_TASK])
        findings.follows_seed, findings.side_by_side = found.follows_seed, found.side_by_side
        findings.trial_steps = found.trial_steps
        if not found.follows_seed:
            findings.caution(_UNSEEDED)
    return workers if findings.follows_seed else in_this_process(workers)


def _is_stock(interface: Interface) -> bool:
    spec = interface.spec
    game = is_atari(spec.id) or is_mario(spec.id)
    pool = interface.copies > 1 and not interface.seeds_whole_batch
    return bool(interface.original.task or pool or (game and not spec.wrappers))


@dataclass
class _Course:
    """The beginning of an episode: its actions, and what each led to."""

    seed: int
    actions: list[np.ndarray] = field(default_factory=list)
    shown: list[np.ndarray] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)


@dataclass
class _Trial:
    interface: Interface
    policy: Policy | None
    allowance: int
    spent: int = 0

    def run(self) -> Findings:
        """An environment that fails here fails again in a real episode, which reports it."""
        found = Findings()
        with restoring_global_generators(), suppress(ProtoxError):
            with closing(self._make()) as used:
                share = self.allowance // 6  # each of the two is played three times at most
                first = self._play(used, SEEDS[0], min(share, FIRST_STEPS))
                second = self._play(used, SEEDS[1], min(share, STEPS))
                plain = self.interface.copies == 1 and is_small_plain_object(used)
                before = self._state_at_start(used)
            with closing(self._make()) as new:
                found.follows_seed = (
                    self._draws_alike(new, before)
                    and self._repeats([new], [second])
                    and self._draws_alike(new, before)
                    and self._has_one_scene(
                        new, second, before, reserve=len(first.actions + second.actions)
                    )
                )
            if found.follows_seed and plain and first.actions:
                with ExitStack() as stack:
                    pair = [stack.enter_context(closing(self._make())) for _ in SEEDS]
                    found.side_by_side = self._repeats(pair, [first, second], ask=True)
        found.trial_steps = self.spent
        return found

    def _make(self) -> Any:
        seed_global_generators(0)
        return make_for_play(self.interface.spec)

    def _play(self, env: Any, seed: int, most: int) -> _Course:
        batch, course = start(self.interface, [env], [seed]), _Course(seed)
        course.shown.append(batch.observe()[1][0])
        for step in islice(roll_out(batch, self.policy), most):
            self.spent += 1
            course.actions.append(step.actions[0])
            course.rewards.append(step.rewards[0])
            if step.ended[0]:
                break
            course.shown.append(batch.observe()[1][0])
        return course

    def _state_at_start(self, env: Any) -> InnerState:
        start(self.interface, [env], SEEDS[:1])
        return inner_state(env)

    def _draws_alike(self, env: Any, other: InnerState) -> bool:
        ours, theirs = self._state_at_start(env).generators, other.generators
        return all(ours[key] == theirs[key] for key in ours.keys() & theirs.keys())

    def _has_one_scene(self, env: Any, course: _Course, other: InnerState, reserve: int) -> bool:
        """A counter of resets or steps may be there for a log, or may choose what happens."""
        if all(self._state_at_start(env).counters == other.counters for _ in range(2)):
            return True
        affordable = (self.allowance - self.spent - reserve) // max(len(course.actions), 1)
        deadline = time.monotonic() + SCENES_SECONDS
        turns = takewhile(lambda _: time.monotonic() < deadline, range(min(SCENES, affordable)))
        return all(self._repeats([env], [course]) for _ in turns)

    def _repeats(
        self, envs: Sequence[Any], courses: Sequence[_Course], *, ask: bool = False
    ) -> bool:
        """Whether their seeds and actions give these courses again, in one batch.

        Args:
            ask: Also whether a user's function still takes them. It may look into its environment.
        """
        batch = start(self.interface, envs, [course.seed for course in courses])
        policy, viewer = self.policy, Viewer(batch)
        asks = ask and policy is not None and not policy.batched and policy.plays_side_by_side
        asked = policy.start_from(batch.seeds) if policy is not None and asks else None
        while True:
            now = batch.time
            running = [courses[episode] for episode in batch.episodes.tolist()]
            if not _alike(batch.observe()[1], [course.shown[now] for course in running]):
                return False
            if not all(course.actions for course in running):
                return True
            actions = np.array([course.actions[now] for course in running])
            if asked is not None and not _alike(
                decide(asked, viewer.look(), batch).actions, actions
            ):
                return False
            self.spent += len(batch)
            rewards, terminated, truncated = batch.step(actions)
            going = np.array([len(course.actions) > now + 1 for course in running])
            early = (terminated | truncated) & going
            if early.any() or not _alike(rewards, [course.rewards[now] for course in running]):
                return False
            if not going.any():
                return True
            batch.keep(going)
            if asked is not None:
                asked.keep(going)


def _alike(now: np.ndarray, before: Any) -> bool:
    """A physics engine may round differently in a world that has been used."""
    return bool((now == before).all() or np.allclose(now, before, rtol=1e-6, atol=1e-9))
