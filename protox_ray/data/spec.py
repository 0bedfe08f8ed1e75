"""Demonstrations as the user names them."""

import os
from typing import Any, Literal

from pydantic import model_validator

from protox_ray.settings import Settings


class DataSpec(Settings):
    """Where demonstrations are, and what can't be read from their files.

    Attributes:
        source: A file, a folder, a `pyarrow.fs` URI, or the id of a local Minari dataset.
        actions: Whether actions are choices or quantities, where whole numbers could be either.
        decimal: A table's decimal mark, where its numbers could be read either way.
    """

    source: str
    actions: Literal["discrete", "continuous"] | None = None
    decimal: Literal["point", "comma"] | None = None
    feature_names: tuple[str, ...] | None = None
    action_names: tuple[str, ...] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_source(cls, value: Any) -> Any:
        if not isinstance(value, str | os.PathLike | dict | DataSpec):
            raise ValueError(
                f"Can't use a {type(value).__name__} as demonstrations. Save them, as with "
                "numpy.savez(file, observations=…, actions=…), and give the file's path"
            )
        values = value if isinstance(value, dict) else {"source": value}
        return {key: os.fspath(v) if isinstance(v, os.PathLike) else v for key, v in values.items()}
