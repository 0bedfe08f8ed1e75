"""`result.json`, and what the Python functions return."""

import html
from collections.abc import Mapping
from importlib.metadata import version
from types import MappingProxyType
from typing import Any

from protox_ray.errors import without_credentials
from protox_ray.report.cautions import cautions_of
from protox_ray.report.results import PAGE_FILE, RESULT_FILE, RESULT_FORMAT, read_result
from protox_ray.settings import plain
from protox_ray.storage import Location

_LIBRARIES = ("protox-ray", "ray", "torch", "gymnasium", "stable-baselines3", "numpy", "numba")
_NOTHING: Mapping[str, bytes] = MappingProxyType({})


def result_file(
    figures: dict[str, Any], beside: Mapping[str, bytes] | Location = _NOTHING, /, **settings: Any
) -> dict[str, bytes]:
    """`result.json`, ready to commit with a stage's other files.

    Args:
        beside: The files of its tree, if it has one, or the folder that holds them.
    """
    context = {"settings": plain(settings), "versions": {n: version(n) for n in _LIBRARIES}}
    return {RESULT_FILE: RESULT_FORMAT.dumps(_fit_to_show(_cautioned(figures, beside) | context))}


def _cautioned(figures: dict[str, Any], beside: Mapping[str, bytes] | Location) -> dict[str, Any]:
    def read(name: str) -> bytes:
        return (beside / name).read() if isinstance(beside, Location) else beside[name]

    return figures if "cautions" in figures else figures | {"cautions": cautions_of(figures, read)}


def _fit_to_show(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _fit_to_show(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_fit_to_show(item) for item in value]
    return without_credentials(value) if isinstance(value, str) else value


class Result(dict[str, Any]):
    """The contents of a run's `result.json`. In a notebook it shows itself as the report.

    Attributes:
        folder: Where the run's files are.
    """

    def __init__(self, folder: Location) -> None:
        figures = read_result(folder)
        # A result of the first release has its cautions only on the page.
        figures = _cautioned(figures, folder / "tree" if "parts" in figures else folder)
        super().__init__(format_version=RESULT_FORMAT.version, **figures)
        self.folder = str(folder)

    def _repr_html_(self) -> str | None:
        page = Location.of(self.folder) / PAGE_FILE
        if not page.exists():
            return None
        return (
            f'<iframe title="protox-ray report" srcdoc="{html.escape(page.read().decode())}" '
            'sandbox="allow-scripts allow-downloads" style="width:100%;height:720px;border:0">'
            "</iframe>"
        )
