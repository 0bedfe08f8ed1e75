"""Search spaces, as the YAML files in `tune_configs/` state them."""

import math
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from protox_ray.errors import ProtoxError, suggest
from protox_ray.settings import Settings, read_yaml

BUILT_IN = Path(__file__).parents[1] / "tune_configs"
MAX_TRIALS = 10_000

Target = Literal["encoder", "protox", "tree"]


class Dimension(Settings):
    """The values that one setting takes: each of a `grid`, or drawn in one of the other ways."""

    grid: tuple[Any, ...] | None = Field(None, min_length=1)
    choice: tuple[Any, ...] | None = Field(None, min_length=1)
    uniform: tuple[float, float] | None = None
    loguniform: tuple[float, float] | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(value is not None for value in dict(self).values()) != 1:
            raise ValueError("give exactly one of grid, choice, uniform and loguniform")
        if (span := self.uniform or self.loguniform) and span[0] >= span[1]:
            raise ValueError("a range is [low, high]")
        if self.loguniform and self.loguniform[0] <= 0:
            raise ValueError("a loguniform range lies above 0")
        return self

    def examples(self) -> tuple[Any, ...]:
        """Values that cover what can be drawn, for checking."""
        low, high = self.uniform or self.loguniform or (0, 0)
        return self.grid or self.choice or (low, high, low + (high - low) * 0.6180339887)


class SearchSpace(Settings):
    """One search.

    Attributes:
        samples: Random draws; each is repeated for every point of the grid.
        scheduler: `asha` stops the weaker trials early.
        gpus_per_trial: On a cluster with GPUs. A fraction lets trials share one. Trees use none.
    """

    format_version: int = Field(1, ge=1, le=1)
    target: Target
    samples: int = Field(1, ge=1)
    scheduler: Literal["fifo", "asha"] = "fifo"
    gpus_per_trial: float = Field(1, ge=0, le=1)
    space: dict[str, Dimension]

    @model_validator(mode="after")
    def _trees_use_no_gpu(self) -> Self:
        asked = "gpus_per_trial" in self.model_fields_set and self.gpus_per_trial
        if self.target == "tree" and asked:
            raise ValueError("a tree's trials use no GPU, so leave out gpus_per_trial")
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(read_yaml(path), str(path))

    @property
    def trials(self) -> int:
        return self.samples * math.prod(len(d.grid) for d in self.space.values() if d.grid)

    def check(self, kind: type[Settings]) -> None:
        """Refuse a key or value that the settings being searched wouldn't take."""
        if self.trials > MAX_TRIALS:
            raise ProtoxError(f"{self.trials:,} trials are past the limit of {MAX_TRIALS:,}.")
        for key, dimension in self.space.items():
            if key not in kind.model_fields:
                raise ProtoxError(
                    f"Unknown setting {key!r} in the {self.target} space. "
                    f"{suggest(key, kind.model_fields)}"
                )
            for value in dimension.examples():
                kind.parse({key: value}, f"The {self.target} space")

    def without(self, fixed: set[str]) -> Self:
        """The space less the settings that the user has fixed."""
        space = {key: dimension for key, dimension in self.space.items() if key not in fixed}
        drawn = any(dimension.grid is None for dimension in space.values())
        return self.replace(space=space, samples=self.samples if drawn else 1)
