"""A batch of environments, which is all that the loop knows of where it plays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from protox_ray.envs.batches.info import Infos
from protox_ray.envs.interface import Interface
from protox_ray.envs.observations.flattening import check_readings, flattened, rows_of
from protox_ray.envs.observations.parts import Parts, States
from protox_ray.envs.observations.reading import Reader, parts_in, rendered_parts
from protox_ray.envs.observations.spaces import pictures_in
from protox_ray.errors import FAILURES, ProtoxError

# Only a simulation that has diverged pays more, and the statistics of such returns overflow.
LARGEST_REWARD = 1e30


class Seen(NamedTuple):
    """What the running episodes show, a row for each.

    Attributes:
        native: The environment's own observations, stacked part by part.
        observations: The same as flat vectors, or pictures.
        states: What a tree reads: the observations, or its view of them.
        masks: The actions that are allowed, if the environment says.
        action_type: That of the action space.
        seat: In a game, whose turn it is.
    """

    native: Any
    observations: np.ndarray
    states: np.ndarray
    masks: np.ndarray | None
    action_type: np.dtype
    seat: str | None = None


# Each row's reward, whether it terminated, and whether it was truncated.
StepOutcome = tuple[np.ndarray, np.ndarray, np.ndarray]


class EnvBatch(ABC):
    """Episodes that have just begun, and are stepped together until each has ended.

    A kind of batch says how to step, what its episodes show, and how to drop those that are over.
    Checking what comes back, and blaming the right episode, is done here.

    Attributes:
        seeds: One for each episode.
        episodes: For each row, its place in `seeds`. Rows go as their episodes end.
        time: How many steps each has taken.
        info: What came with the latest step, or with the reset.
        acting: In a game, the `Seat` whose turn it is.
        completed: In a game, each `Seat` whose latest turn was given its outcome by the last step.
    """

    info: Infos
    acting: Any = None
    completed: Sequence[Any] = ()

    def __init__(self, interface: Interface, seeds: Sequence[int]) -> None:
        self.interface, self.seeds = interface, seeds
        self.episodes, self.time = np.arange(len(seeds)), 0
        self.observation_space = interface.original.observation_space

    @abstractmethod
    def _step(self, actions: np.ndarray) -> StepOutcome:
        """Take each row's action, and set `info`."""

    @abstractmethod
    def _native(self, rows: np.ndarray | None) -> Any:
        """A copy of what these rows show, or all do. One that is over shows its last state."""

    @abstractmethod
    def _keep(self, going: np.ndarray) -> None: ...

    def masks(self, observations: np.ndarray) -> np.ndarray | None:
        """The actions that each row allows, (rows, mask_size), if the environment says."""
        return None

    def play_others(self, roll_out: Callable[["EnvBatch"], Iterator[Any]]) -> None:  # noqa: B027
        """Have `roll_out` play, in step with this batch, whoever else its episodes depend on."""

    def shows_last_state(self, row: int) -> bool:
        """Whether a row that has just ended can still be observed."""
        return True

    def can_be_pictured(self, row: int) -> bool:
        """Whether what the environment renders is still this row's episode."""
        return True

    def env(self, row: int) -> Any:
        """The environment in which a row is played, for a view or a camera to look into."""
        raise NotImplementedError

    def _render(self, row: int) -> np.ndarray | None:
        """A row's state as the environment shows it to a person, if it does."""
        return None

    def rendered(self, row: int) -> np.ndarray | None:
        """`_render`, naming the episode if it fails."""
        try:
            return self._render(row)
        except FAILURES as error:
            raise self.failure(row, f"The environment gave no picture ({error!r})") from error

    def parts(self, row: int = 0) -> Parts:
        """The pictures and numbers that the agent sees, or else the picture that is rendered."""
        if shown := self.interface.spec.preprocessing.parts:
            return shown
        if not pictures_in(space := self.observation_space):
            return rendered_parts(self._picture(row, None))
        numbers = self.interface.original.numbers
        return parts_in(self.env(row), space, self.observation(row), numbers)

    def reader(self, row: int, parts: Parts) -> Callable[..., States]:
        """Gives the state of this row's episode, and may be given what it has just rendered.

        Call it once at each step, from the first.
        """
        read, episode = Reader(parts, self.env(row), self.observation_space), self.episodes[row]
        is_shown = parts == self.interface.spec.preprocessing.parts

        def state(rendered: np.ndarray | None = None) -> States:
            now = int(np.searchsorted(self.episodes, episode))
            if is_shown:
                return parts.states(self.observe(np.array([now]))[1])
            if read.is_rendered:
                return read(self._picture(now, rendered))
            return read(self.observation(now))

        return state

    def _picture(self, row: int, rendered: np.ndarray | None) -> np.ndarray:
        if rendered is None and (rendered := self.rendered(row)) is None:
            raise self.failure(row, "The environment gave no picture (it renders none)")
        return rendered

    def picture(self, row: int) -> np.ndarray:
        """A row's state for people: as it is rendered, or else as its first camera shows it."""
        rendered = self.rendered(row)
        if rendered is not None or not pictures_in(self.observation_space):
            return self._picture(row, rendered)
        parts = self.parts(row)
        return parts.cameras[0].shown(self.reader(row, parts)().pictures[0][0])

    def __len__(self) -> int:
        return len(self.episodes)

    def observe(self, rows: np.ndarray | None = None) -> tuple[Any, np.ndarray]:
        """What these rows show, or all do: as the environment gives it, and flattened."""
        try:
            native = self._native(rows)
            observations = flattened(self.observation_space, native)
            check_readings(self.observation_space, observations)
        except (ValueError, LookupError, TypeError) as error:
            rows = np.arange(len(self)) if rows is None else rows
            if len(rows) > 1:  # one by one, to name the episode
                for row in rows:
                    self.observe(np.array([row]))
            what = error if type(error) is ValueError else f"what its space lacks ({error!r})"
            raise self.failure(rows[0], f"The environment showed {what}") from error
        return native, observations

    def observation(self, row: int) -> Any:
        """What one row shows, as a single environment gives it."""
        return rows_of(self._native(np.array([row])), 0)

    def step(self, actions: np.ndarray) -> StepOutcome:
        outcome = self._step(actions)
        sane = abs(outcome[0]) < LARGEST_REWARD
        if np.count_nonzero(sane) < len(sane):
            row = int(sane.argmin())
            raise self.failure(row, f"The environment gave the reward {outcome[0][row]}")
        self.time += 1
        return outcome

    def keep(self, going: np.ndarray) -> None:
        """Drop the rows whose episodes are over."""
        self._keep(going)
        self.episodes = self.episodes[going]

    def failure(self, row: int, what: str) -> ProtoxError:
        seed = self.seeds[self.episodes[row]]
        return ProtoxError(f"{what} at step {self.time} of the episode with seed {seed}.")


def handed_over(actions: np.ndarray, space: gymnasium.Space) -> np.ndarray:
    """A copy of a batch of actions in their space's shape, which an environment may write to.

    Quantities keep the type that their policy gave them, and whole numbers get the space's.
    """
    assert space.dtype is not None
    shaped = actions.reshape(len(actions), *(space.shape or ()))
    if shaped.dtype.kind == "f" and (space.dtype.kind == "f" or (shaped % 1).any()):
        return shaped.copy()
    return shaped.astype(space.dtype)
