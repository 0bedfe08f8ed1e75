"""The games of PettingZoo and RLlib, behind one adapter. A new kind is one class."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium


class GameReport(NamedTuple):
    """What a game says after a reset or a move. Each mapping is by seat, and may lack any.

    Attributes:
        due: The seats that move next, all at once.
    """

    observations: Mapping[Any, Any]
    rewards: Mapping[Any, Any]
    terminated: Mapping[Any, Any]
    truncated: Mapping[Any, Any]
    infos: Mapping[Any, Any]
    due: Sequence[Any]
    is_over: bool

    def has_ended(self, seat: Hashable) -> bool:
        return bool(self.terminated.get(seat) or self.truncated.get(seat))


class Game(gymnasium.Env, ABC):
    """A multi-agent environment. It is a `gymnasium.Env` only to be described and rendered.

    Attributes:
        native: The environment itself.
        limit: The rounds after which we truncate it.
        keys: What it calls each seat that it declares, by that seat's name as text.
    """

    def __init__(self, native: Any) -> None:
        self.native, self.metadata = native, getattr(native, "metadata", {})
        self.render_mode = getattr(native, "render_mode", None)
        self.limit: int | None = None
        self.declares_seats = bool(getattr(native, "possible_agents", None))
        keys = native.possible_agents if self.declares_seats else self._first_seats()
        self.keys = {str(key): key for key in keys}

    def _first_seats(self) -> Sequence[Any]:
        shown = self.begin(0).observations
        return getattr(self.native, "agents", None) or list(shown)

    @abstractmethod
    def begin(self, seed: int) -> GameReport: ...

    @abstractmethod
    def advance(self, actions: dict[Any, Any]) -> GameReport:
        """Make the moves of the seats that are due."""

    def spaces_of(self, key: Hashable) -> tuple[gymnasium.Space, gymnasium.Space]:
        """A seat's observations and actions."""
        return self.native.observation_space(key), self.native.action_space(key)

    def rounds(self, moves: int, turns: Counter[Any], report: GameReport) -> int:
        """How many are over, after this many calls of `advance` and these turns of each seat."""
        return moves

    def cut_short(self) -> GameReport | None:
        """What it still owes the seats, if it is stopped now."""
        return None

    def render(self) -> Any:
        return self.native.render()

    def close(self) -> None:
        self.native.close()


class ParallelGame(Game):
    """PettingZoo's: all that are in `agents` move at once."""

    def begin(self, seed: int) -> GameReport:
        observations, infos = self.native.reset(seed=seed)
        return GameReport(observations, {}, {}, {}, infos, list(self.native.agents), False)

    def advance(self, actions: dict[Any, Any]) -> GameReport:
        report = GameReport(*self.native.step(actions), due=(), is_over=False)  # type: ignore[misc]
        due = [seat for seat in self.native.agents if not report.has_ended(seat)]
        return report._replace(due=due, is_over=not due)


class TurnBasedGame(Game):
    """PettingZoo's AEC: `last()` tells the seat whose turn it is all that came to it meanwhile.

    A seat that has ended is told so in one more turn, in which it passes.
    """

    def begin(self, seed: int) -> GameReport:
        self.native.reset(seed=seed)
        return self._until_a_turn()

    def advance(self, actions: dict[Any, Any]) -> GameReport:
        self.native.step(actions[self.native.agent_selection])
        return self._until_a_turn()

    def _until_a_turn(self) -> GameReport:
        env, report = self.native, GameReport({}, {}, {}, {}, {}, (), True)
        while env.agents:
            seat = env.agent_selection
            for told, value in zip(report, env.last(), strict=False):
                told[seat] = value  # type: ignore[index]
            if not report.has_ended(seat):
                return report._replace(due=[seat], is_over=False)
            env.step(None)
        return report

    def rounds(self, moves: int, turns: Counter[Any], report: GameReport) -> int:
        return turns[report.due[0]]

    def cut_short(self) -> GameReport:
        env = self.native
        waiting = [seat for seat in env.agents if seat != env.agent_selection]
        owed = {seat: env._cumulative_rewards[seat] for seat in waiting}
        shown = {seat: env.observe(seat) for seat in waiting}
        return GameReport(shown, owed, env.terminations, env.truncations, env.infos, (), True)


class RLlibGame(Game):
    """Those that are shown an observation move next. Any seat may be paid at any step."""

    def begin(self, seed: int) -> GameReport:
        observations, infos = self.native.reset(seed=seed)
        self._playing = set(observations)
        return GameReport(observations, {}, {}, {}, infos or {}, list(observations), False)

    def advance(self, actions: dict[Any, Any]) -> GameReport:
        observations, rewards, terminated, truncated, infos = self.native.step(actions)
        seats = self._playing | {*observations}
        terminated, truncated = (
            {seat: ended.get(seat) or ended.get("__all__") for seat in seats}
            for ended in (terminated, truncated)
        )
        report = GameReport(observations, rewards, terminated, truncated, infos or {}, (), False)
        self._playing = {seat for seat in seats if not report.has_ended(seat)}
        due = [seat for seat in observations if seat in self._playing]
        return report._replace(due=due, is_over=not self._playing)

    def spaces_of(self, key: Hashable) -> tuple[gymnasium.Space, gymnasium.Space]:
        return self.native.get_observation_space(key), self.native.get_action_space(key)


# By the name of the base class, so that neither library has to be imported.
_KINDS: dict[tuple[str, str], type[Game]] = {
    ("pettingzoo", "ParallelEnv"): ParallelGame,
    ("pettingzoo", "AECEnv"): TurnBasedGame,
    ("ray", "MultiAgentEnv"): RLlibGame,
}


def kind_of_game(env: Any) -> type[Game] | None:
    """The adapter for an environment, if it is one with seats."""
    bases = ((base.__module__.partition(".")[0], base.__name__) for base in type(env).__mro__)
    return next((_KINDS[base] for base in bases if base in _KINDS), None)
