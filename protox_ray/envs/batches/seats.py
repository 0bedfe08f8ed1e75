"""A batch that is one game: an episode whose steps are the turns of the agent's seats.

Seats that move at once take their turns one after another, and the game moves when all have chosen.
So whoever reads the steps finds one episode, with one return, and the game is the unit of every
count and interval.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np

from protox_ray.envs.actions import DiscreteActions, actions_of
from protox_ray.envs.batches.batch import EnvBatch, StepOutcome, handed_over
from protox_ray.envs.batches.info import ListedInfos, number_in
from protox_ray.envs.interface import STEP_CAP, Interface
from protox_ray.envs.masks import MASK_KEYS, checked_mask
from protox_ray.envs.observations.flattening import stacked
from protox_ray.envs.observations.frames import render
from protox_ray.envs.teams.libraries import Game, GameReport
from protox_ray.errors import FAILURES, ProtoxError, raised_by
from protox_ray.seeds import Purpose, generator, seat_seed

_SUCCESS = "is_success"


class Seat(EnvBatch):
    """One seat's own episode, for a view or a policy to look at. Its game steps it.

    Attributes:
        time: How many turns it has taken.
        reward, terminated, truncated: What came of its latest turn, once that is known.
    """

    def __init__(self, interface: Interface, game: Game, seed: int, key: Any) -> None:
        super().__init__(interface, [seed])
        self.key, self.name, self._game = key, str(key), game
        self.shown: Any = None
        self.tell({})
        self.reward, self.terminated, self.truncated = 0.0, False, False

    def tell(self, info: Mapping[Any, Any]) -> None:
        self.info = ListedInfos([{"seat": self.name, **info}])

    def _step(self, actions: np.ndarray) -> StepOutcome:
        raise NotImplementedError

    def _keep(self, going: np.ndarray) -> None:
        raise NotImplementedError

    def _native(self, rows: np.ndarray | None) -> Any:
        return stacked(self.observation_space, [self.shown])

    def shows_last_state(self, row: int) -> bool:
        return self.shown is not None

    def masks(self, observations: np.ndarray) -> np.ndarray | None:
        try:
            mask = _mask_in(self.shown, self.info.of(0), self.interface.actions)
        except FAILURES as error:
            raise self.failure(0, f"The environment gave no action mask ({error!r})") from error
        return None if mask is None else mask[None]

    def env(self, row: int) -> Game:
        return self._game

    def failure(self, row: int, what: str) -> ProtoxError:
        return super().failure(row, f"{what} in the seat {self.name},")


def _mask_in(observation: Any, info: Mapping[Any, Any], actions: Any) -> np.ndarray | None:
    """Both libraries keep it in a Dict observation or in the info."""
    for holder in (info, observation) if isinstance(actions, DiscreteActions) else ():
        for key in MASK_KEYS:
            if isinstance(holder, Mapping) and key in holder:
                return checked_mask(holder[key], actions)
    return None


class GameBatch(EnvBatch):
    """A step's reward is how far the mean return of the agent's seats has moved meanwhile.

    That mean is over those of them that have been in the game.

    Attributes:
        idle_return: If the game ended before any of them had a turn. The batch then has no row.
    """

    acting: Seat
    completed: list[Seat]

    def __init__(self, interface: Interface, game: Game, seed: int) -> None:
        super().__init__(interface, [seed])
        assert interface.seating is not None
        self._game, self._seed, self._seating = game, seed, interface.seating
        self._seats: dict[Any, Seat] = {}
        self._others: dict[Any, Callable[[], Any]] = {}
        self._due: list[Seat] = []
        self._chosen: dict[Any, Any] = {}
        # For each seat whose latest turn awaits its outcome, or that has had none, its reward.
        self._owed: dict[Any, float] = {}
        self._moves, self._turns = 0, Counter[Any]()
        self._counted: set[Any] = set()
        self._gained, self._sum, self._mean_of = 0.0, 0.0, 0
        self._is_over, self.completed = False, []
        self._hear(self._asked(game.begin, seed))
        self._next_turn()
        if self._is_over:
            if not self._counted:
                raise self.failure(0, "The game ended before any of the agent's seats joined it,")
            self.episodes, self.idle_return = self.episodes[:0], self._gained / len(self._counted)

    def _asked(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except FAILURES as error:
            raise self.failure(0, raised_by("The environment", error)) from error

    def _step(self, actions: np.ndarray) -> StepOutcome:
        mover, self.completed = self.acting, []
        self._choose(mover, actions)
        self._owed.setdefault(mover.key, 0.0)
        self._next_turn()
        count, gained, self._gained = len(self._counted), self._gained, 0.0
        # A seat that joins changes what the earlier rewards are a mean of.
        reward = gained / count + self._sum * (1 / count - 1 / (self._mean_of or count))
        self._sum, self._mean_of = self._sum + gained, count
        if not self._is_over:
            return np.array([reward]), np.zeros(1, bool), np.zeros(1, bool)
        played = [seat for seat in self._seats.values() if self._is_own(seat.key) and seat.time]
        infos = [seat.info.of(0) for seat in played]
        last = dict(mover.info.of(0))
        if successes := [bool(info[_SUCCESS]) for info in infos if _SUCCESS in info]:
            last[_SUCCESS] = all(successes)
        self.info = ListedInfos([last])
        terminated = all(seat.terminated for seat in played)
        return np.array([reward]), np.array([terminated]), np.array([not terminated])

    def _choose(self, seat: Seat, actions: np.ndarray) -> None:
        space = seat.interface.action_space
        takes_int = isinstance(space, gymnasium.spaces.Discrete)
        self._chosen[seat.key] = (actions.tolist() if takes_int else handed_over(actions, space))[0]
        seat.time += 1

    def _next_turn(self) -> None:
        """Play on until one of the agent's seats is due, or the game is over."""
        for _ in range(STEP_CAP):
            if self._is_over:
                return
            if self._due:
                self.acting = self._due.pop(0)
                self.info = self.acting.info
                return
            for key in self._report.due:
                if key not in self._chosen:
                    self._play_other(key)
            chosen, self._chosen = {key: self._chosen[key] for key in self._report.due}, {}
            self._moves += 1
            self._turns.update(self._report.due)
            self._hear(self._asked(self._game.advance, chosen))
        raise self.failure(0, f"The game went on for {STEP_CAP:,} moves without the agent's seats,")

    def _play_other(self, key: Any) -> None:
        if (seat := self._seats.get(key)) is None:
            self._chosen[key] = self._asked(self._random_action, key)
            return
        if key not in self._others:
            self._others[key] = self._seating.others[seat.name].start(seat)
        self._choose(seat, self._others[key]())

    def _random_action(self, key: Any) -> Any:
        report, space = self._report, self._game.spaces_of(key)[1]
        rng = generator(seat_seed(self._seed, str(key)), Purpose.NOISE, self._turns[key])
        actions = actions_of(space)
        mask = _mask_in(report.observations[key], report.infos.get(key) or {}, actions)
        if isinstance(actions, DiscreteActions):
            allowed = np.ones(actions.mask_size, bool) if mask is None else mask
            return handed_over(actions.sample(allowed, rng)[None], space)[0]
        space = deepcopy(space)
        space.seed(int(rng.integers(2**31)))
        return space.sample()

    def _is_own(self, key: Any) -> bool:
        seating = self._seating
        newcomer = str(key) not in seating.keys and self.interface.spec.seats is None
        return newcomer or str(key) in seating.seats

    def _hear(self, report: GameReport) -> None:
        game, self._report = self._game, report
        self._note(report)
        timed_out = not report.is_over and game.limit is not None
        if timed_out := timed_out and game.rounds(self._moves, self._turns, report) == game.limit:
            self._note(self._asked(game.cut_short) or GameReport({}, {}, {}, {}, {}, (), True))
        self._is_over = report.is_over or timed_out
        self._due = [self._seats[key] for key in report.due if self._is_own(key)]
        for key in list(self._owed):
            seat = self._seats[key]
            if self._is_over and not (seat.terminated or seat.truncated):
                seat.terminated, seat.truncated = not timed_out, timed_out
            if seat.time and (seat.terminated or seat.truncated or key in report.due):
                seat.reward = self._owed.pop(key)
                self.completed.append(seat)

    def _note(self, report: GameReport) -> None:
        for key in dict.fromkeys([*report.observations, *report.rewards, *self._owed]):
            name, is_own = str(key), self._is_own(key)
            if is_own or name in self._seating.partners:
                self._pay(key, report.rewards.get(key, 0.0), is_own)
            if key not in self._seats:
                if not (is_own or name in self._seating.others):
                    continue
                self._seats[key] = self._new_seat(key, is_own)
            seat = self._seats[key]
            seat.terminated = bool(report.terminated.get(key))
            seat.truncated = bool(report.truncated.get(key))
            # The game goes on without a seat that has left, and may write to these again.
            kept = deepcopy if report.has_ended(key) else lambda value: value
            if key in report.observations or report.has_ended(key):
                seat.shown = kept(report.observations.get(key))
                seat.tell(kept(report.infos.get(key) or {}))

    def _pay(self, key: Any, given: Any, is_own: bool) -> None:
        if (reward := number_in(given)) is None:
            raise self.failure(0, f"The reward of the seat {key}, {given!r:.80}, isn't one number")
        self._counted.add(key)
        self._gained += reward
        if is_own and (key in self._owed or key not in self._seats):
            self._owed[key] = self._owed.get(key, 0.0) + reward

    def _new_seat(self, key: Any, is_own: bool) -> Seat:
        interface = self.interface if is_own else self._seating.others[str(key)].interface
        if str(key) not in self._seating.keys:
            ours = self._game.observation_space, self._game.action_space
            if self._asked(self._game.spaces_of, key) != ours:
                raise self.failure(0, f"The seat {key}, whose spaces aren't the agent's, joined")
        return Seat(interface, self._game, self._seed, key)

    def _native(self, rows: np.ndarray | None) -> Any:
        if not len(self):
            raise ProtoxError(f"The agent has no turn in the game with seed {self._seed}.")
        return self.acting._native(rows)

    def _keep(self, going: np.ndarray) -> None:
        """Its one row goes only when it is over."""

    def masks(self, observations: np.ndarray) -> np.ndarray | None:
        return self.acting.masks(observations)

    def env(self, row: int) -> Game:
        return self._game

    def can_be_pictured(self, row: int) -> bool:
        return self.acting.shown is not None

    def _render(self, row: int) -> np.ndarray | None:
        return render(self._game) if self._game.render_mode == "rgb_array" else None
