"""The kinds of action: one choice, several choices, or quantities.

A kind owns everything that depends on it: checking an agent's actions, turning them into targets
to learn, measuring agreement, and putting them into words. A new kind is one class here.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from gymnasium import Space, spaces
from pydantic import BeforeValidator, SerializeAsAny, model_validator

from protox_ray.errors import ProtoxError
from protox_ray.intervals import ratio_ci95, share_ci95
from protox_ray.settings import Settings

# Quantities disagree when they are apart by this share of the range of the agent's.
FAR_APART = 0.25
# A Box of whole numbers is taken for choices, where none of its parts has more values than this.
MOST_CHOICES = 256

# One action, as JSON holds it.
Action = int | list[int] | list[float]


class Actions(Settings):
    """What a policy may do. A batch of its actions has the shape (batch, *shape).

    Attributes:
        discrete: Whether two actions are simply the same or not, so that fidelity is a share.
    """

    names: tuple[str, ...]

    discrete: ClassVar[bool]

    def __len__(self) -> int:
        return len(self.names)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self),)

    def renamed(self, names: Sequence[str] | None) -> Self:
        """Under a user's `names`, if any were given."""
        if names is not None and not len(names) == len(set(names)) == len(self):
            raise ProtoxError(f"Give {len(self)} different action names, not {list(names)}.")
        return self if names is None else self.replace(names=names)

    def checked(self, given: Any, count: int, *, clip: bool = True) -> np.ndarray:
        """What an agent gave for `count` states as a batch, refusing what isn't an action.

        Args:
            clip: Whether quantities are brought within their bounds, as libraries do for a network.
        """
        if isinstance(given, tuple) and any(np.ndim(part) or part is None for part in given):
            raise ProtoxError("The agent gave a tuple of results in place of the action alone.")
        values, size = np.asarray(given), self.shape[0] if self.shape else 1
        if values.dtype.kind not in "biuf" or values.size != count * size:
            raise ProtoxError(f"The agent gave {given!r:.80} where an action is {size} number(s).")
        if not np.isfinite(values).all():
            raise ProtoxError("The agent gave NaN or infinity as its action.")
        return self._within_range(values.reshape(count, *self.shape), clip)

    def for_env(self, action: Any, space: Space) -> Any:
        """One action in the type that the environment takes."""
        return np.array(action, space.dtype).reshape(space.shape or ())

    @abstractmethod
    def _within_range(self, actions: np.ndarray, clip: bool) -> np.ndarray: ...

    @abstractmethod
    def fits(self, offered: "Actions") -> bool:
        """Whether a policy with these actions can play where those are `offered`."""

    @abstractmethod
    def targets(self, actions: np.ndarray) -> np.ndarray:
        """Numbers (batch, k) whose squared error a learner should bring down."""

    @abstractmethod
    def gaps(self, acted: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """How far apart each pair of actions is, (batch,). Equal ones have 0."""

    @abstractmethod
    def differ(self, acted: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Which pairs of actions a reader would call different, (batch,)."""

    @abstractmethod
    def fidelity(self, acted: np.ndarray, wanted: np.ndarray) -> float:
        """How closely `acted` follows `wanted`; 1 is a perfect copy."""

    @abstractmethod
    def fidelity_ci95(
        self, acted: np.ndarray, wanted: np.ndarray, episodes: np.ndarray
    ) -> float | None: ...

    @abstractmethod
    def constant_fidelity(self, wanted: np.ndarray) -> float:
        """The fidelity of the best constant action: what a model has to beat to say anything."""

    @abstractmethod
    def agreement_by_action(self, acted: np.ndarray, wanted: np.ndarray) -> list[dict[str, Any]]:
        """For each `action`, the `fidelity` there, and how often the agent and the model take it.

        Those are `share` and `model_share`, and are None for a quantity, which is always taken.
        """

    @abstractmethod
    def describe(self, action: Any) -> str:
        """Any action in words, even one that isn't among these."""


class DiscreteActions(Actions):
    """An action that is a choice in each of its `parts`.

    A mask has one flag for each value of each part, in order, and is true where that is allowed.
    """

    discrete = True

    @property
    @abstractmethod
    def parts(self) -> tuple["Choice", ...]: ...

    @property
    def choice_names(self) -> tuple[str, ...]:
        """A name for each value of each part."""
        return self.names

    @property
    def mask_size(self) -> int:
        return sum(map(len, self.parts))

    def by_part(self, table: np.ndarray) -> Iterator[tuple["Choice", np.ndarray]]:
        """Each part with its own columns of an array (…, mask_size)."""
        ends = np.cumsum([len(part) for part in self.parts])
        return zip(self.parts, np.split(table, ends[:-1], axis=-1), strict=True)

    def allowed(self, actions: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Whether each action keeps to its mask, (batch,)."""
        return ~(self.targets(actions) & ~masks).any(axis=1)

    def sample(self, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One action at random among those that `mask` allows."""
        drawn = [rng.choice(np.array(part.values)[flags]) for part, flags in self.by_part(mask)]
        return np.reshape(drawn, self.shape)

    def _columns(self, actions: np.ndarray) -> Iterator[tuple["Choice", np.ndarray]]:
        return zip(self.parts, actions.reshape(-1, len(self.parts)).T, strict=True)

    def _within_range(self, actions: np.ndarray, clip: bool) -> np.ndarray:
        for part, column in self._columns(actions):
            if wrong := set(column.tolist()).difference(part.values):
                raise ProtoxError(
                    f"The agent chose {min(wrong)}, which isn't an action: those run from "
                    f"{part.values[0]} to {part.values[-1]}."
                )
        return actions.astype(np.int64)

    def fits(self, offered: Actions) -> bool:
        return (
            isinstance(offered, DiscreteActions)
            and self.shape == offered.shape
            and all(
                set(ours.values) <= set(theirs.values)
                for ours, theirs in zip(self.parts, offered.parts, strict=True)
            )
        )

    def targets(self, actions: np.ndarray) -> np.ndarray:
        """One-hot, part after part."""
        return np.hstack([column[:, None] == p.values for p, column in self._columns(actions)])

    def differ(self, acted: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return (acted != wanted).reshape(len(acted), -1).any(axis=1)

    def gaps(self, acted: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return self.differ(acted, wanted).astype(float)

    def fidelity(self, acted: np.ndarray, wanted: np.ndarray) -> float:
        """The share of actions that agree in every part."""
        return float(np.mean(~self.differ(acted, wanted)))

    def fidelity_ci95(
        self, acted: np.ndarray, wanted: np.ndarray, episodes: np.ndarray
    ) -> float | None:
        return share_ci95(~self.differ(acted, wanted), episodes)

    def constant_fidelity(self, wanted: np.ndarray) -> float:
        return float(np.unique(wanted, axis=0, return_counts=True)[1].max() / len(wanted))

    def agreement_by_action(self, acted: np.ndarray, wanted: np.ndarray) -> list[dict[str, Any]]:
        columns = zip(self.choice_names, self.targets(acted).T, self.targets(wanted).T, strict=True)
        return [
            {
                "action": name,
                "share": float(theirs.mean()),
                "model_share": float(ours.mean()),
                "fidelity": float(ours[theirs].mean()) if theirs.any() else None,
            }
            for name, ours, theirs in columns
        ]


class Choice(DiscreteActions):
    """One of several `values`, each with a name: Gymnasium's Discrete.

    Attributes:
        alphabetical: True where the values are only our numbering of a table's words.
    """

    values: tuple[int, ...]
    alphabetical: bool | None = None

    @model_validator(mode="after")
    def _one_value_per_name(self) -> Self:
        if not self.names or len(self.values) != len(self.names):
            raise ValueError(f"there are {len(self.values)} actions, so give as many names")
        if list(self.values) != sorted(set(self.values)):
            raise ValueError("action values must increase")
        return self

    @classmethod
    def among(cls, values: Sequence[int], stem: str = "action ") -> Self:
        return cls(names=tuple(f"{stem}{v}" for v in values), values=tuple(map(int, values)))

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    @property
    def parts(self) -> tuple["Choice", ...]:
        return (self,)

    def index(self, actions: np.ndarray) -> np.ndarray:
        """Actions as positions in `values`."""
        return np.searchsorted(np.array(self.values), actions)

    def best(self, scores: np.ndarray) -> np.ndarray:
        """The action with the highest score in each row of (batch, choices)."""
        return np.array(self.values)[scores.argmax(axis=1)]

    def describe(self, action: Any) -> str:
        known = action in self.values
        return self.names[self.values.index(action)] if known else f"action {action}"

    def __str__(self) -> str:
        return f"{len(self)} discrete action(s)"


class Choices(DiscreteActions):
    """Several choices at once: Gymnasium's MultiDiscrete and MultiBinary.

    Attributes:
        names: One for each part.
        options: The values that each part can take.
    """

    options: tuple[tuple[int, ...], ...]

    @model_validator(mode="after")
    def _options_for_each_name(self) -> Self:
        if not self.names or len(self.parts) != len(self.names):
            raise ValueError(f"an action has {len(self.options)} parts, so give as many names")
        return self

    @classmethod
    def among(cls, options: Sequence[Sequence[int]]) -> Self:
        return cls(names=_numbered(len(options)), options=tuple(map(tuple, options)))

    @cached_property
    def parts(self) -> tuple[Choice, ...]:
        return tuple(Choice.among(values, stem="") for values in self.options)

    @property
    def choice_names(self) -> tuple[str, ...]:
        parts = zip(self.names, self.options, strict=True)
        return tuple(f"{name} {value}" for name, values in parts for value in values)

    def describe(self, action: Any) -> str:
        return ", ".join(f"{name} {value}" for name, value in zip(self.names, action, strict=True))

    def __str__(self) -> str:
        return f"actions of {len(self)} discrete part(s)"


class Quantities(Actions):
    """A number for each named dimension: Gymnasium's Box. A bound is None where there is none."""

    low: tuple[float | None, ...]
    high: tuple[float | None, ...]

    discrete = False

    @model_validator(mode="after")
    def _bounds_for_each_name(self) -> Self:
        if not self.names or not len(self.low) == len(self.high) == len(self.names):
            raise ValueError(f"there are {len(self.low)} actions, so give as many names")
        return self

    @classmethod
    def unbounded(cls, size: int) -> Self:
        return cls(names=_numbered(size), low=(None,) * size, high=(None,) * size)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest values, infinite where unbounded."""
        low = [-np.inf if bound is None else bound for bound in self.low]
        high = [np.inf if bound is None else bound for bound in self.high]
        return np.array(low), np.array(high)

    def _within_range(self, actions: np.ndarray, clip: bool) -> np.ndarray:
        within = np.clip(actions, *self.bounds()) if clip else actions
        return within.astype(np.result_type(actions, np.float32))

    def fits(self, offered: Actions) -> bool:
        return isinstance(offered, Quantities) and len(self) == len(offered)

    def targets(self, actions: np.ndarray) -> np.ndarray:
        return actions

    def gaps(self, acted: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return abs(acted - wanted).mean(axis=1)

    def differ(self, acted: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return (abs(acted - wanted) > FAR_APART * np.ptp(wanted, axis=0) + 1e-6).any(axis=1)

    def fidelity(self, acted: np.ndarray, wanted: np.ndarray) -> float:
        """R² over all dimensions."""
        residual, total = (part.sum() for part in _squares(acted, wanted))
        return float(1 - residual / total) if total > 0 else float(np.allclose(acted, wanted))

    def fidelity_ci95(
        self, acted: np.ndarray, wanted: np.ndarray, episodes: np.ndarray
    ) -> float | None:
        residual, total = _squares(acted, wanted)
        return ratio_ci95(residual, total, episodes) if total.any() else None

    def constant_fidelity(self, wanted: np.ndarray) -> float:
        return 0.0

    def agreement_by_action(self, acted: np.ndarray, wanted: np.ndarray) -> list[dict[str, Any]]:
        return [
            {"action": name, "share": None, "model_share": None}
            | {"fidelity": self.fidelity(acted[:, [index]], wanted[:, [index]])}
            for index, name in enumerate(self.names)
        ]

    def describe(self, action: Any) -> str:
        return ", ".join(f"{value:.4g}" for value in np.ravel(action))

    def __str__(self) -> str:
        return f"{len(self)} continuous action(s)"


def _numbered(size: int) -> tuple[str, ...]:
    return tuple(f"action[{index}]" for index in range(size))


def _squares(acted: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each step's squared error, and that of the agent's mean action."""
    mean = wanted.mean(axis=0, dtype=float)
    return np.square(acted - wanted).sum(1), np.square(mean - wanted).sum(1)


def actions_of(space: Space) -> Actions:
    """The kind of action that an environment takes."""
    if isinstance(space, spaces.Discrete):
        return Choice.among(range(int(space.start), int(space.start) + int(space.n)))
    if isinstance(space, spaces.MultiDiscrete):
        ranges = zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True)
        return Choices.among([range(start, start + count) for start, count in ranges])
    if isinstance(space, spaces.MultiBinary):
        return Choices.among([(0, 1)] * spaces.flatdim(space))
    if isinstance(space, spaces.Box):
        ends = list(zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True))
        if space.low.dtype.kind != "f" and all(high - low < MOST_CHOICES for low, high in ends):
            return Choices.among([range(low, high + 1) for low, high in ends])
        low, high = (
            [float(bound) if np.isfinite(bound) else None for bound in side.flat]
            for side in (space.low, space.high)
        )
        return Quantities.unbounded(len(low)).replace(low=low, high=high)
    raise ProtoxError(
        f"{type(space).__name__} actions aren't supported, and this environment takes {space}. "
        "Wrap it so that it takes Discrete, MultiDiscrete or MultiBinary ones, or a Box."
    )


def of_stored_kind(stored: Any) -> Any:
    """A file tells the kind by its keys. Those of other kinds are absent, or null."""
    if not isinstance(stored, dict):
        return stored
    present = {key: value for key, value in stored.items() if value is not None}
    kind = Choice if "values" in present else Choices if "options" in present else Quantities
    return kind.model_validate(present)


# For a field of a record that is written to a file and read again.
StoredActions = Annotated[SerializeAsAny[Actions], BeforeValidator(of_stored_kind)]
