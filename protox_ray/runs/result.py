"""`result.json`, and what the Python functions return."""

import html
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from types import MappingProxyType
from typing import Any

from protox_ray.agents.policy import Agent
from protox_ray.credentials import redacted, without_credentials, without_secrets
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.interface import Interface
from protox_ray.report.registry import cautions_of
from protox_ray.report.results import PAGE_FILE, RESULT_FILE, RESULT_FORMAT, read_result
from protox_ray.report.stored import Stored
from protox_ray.settings import plain
from protox_ray.storage import Location

_LIBRARIES = ("protox-ray", "ray", "torch", "gymnasium", "stable-baselines3", "numpy", "numba")
_NOTHING: Mapping[str, bytes] = MappingProxyType({})

# Whatever carries cautions, or one caution.
Input = Agent | Interface | Trajectories | str | None


def result_file(
    figures: dict[str, Any],
    beside: Mapping[str, bytes] | Location = _NOTHING,
    /,
    *,
    inputs: Iterable[Input] = (),
    **settings: Any,
) -> dict[str, bytes]:
    """`result.json`, ready to commit with a stage's other files.

    Args:
        beside: Those other files, or for a whole `protox run` its folder.
        inputs: What it was made from. Their cautions are stored with it.
    """
    result = {"input_cautions": input_cautions(*inputs)} | figures
    result["settings"] = without_secrets(plain(settings))
    result["versions"] = {name: version(name) for name in _LIBRARIES}
    result["cautions"] = cautions_of(Stored(result, beside))
    return {RESULT_FILE: RESULT_FORMAT.dumps(_fit_to_show(result))}


def input_cautions(*inputs: Input) -> list[str]:
    """What limits the meaning of any figure that is made from these, each sentence once."""
    found: list[str] = []
    for given in inputs:
        if isinstance(given, Agent):
            found += given.interface.cautions
        if given is not None:
            found += [given] if isinstance(given, str) else given.cautions
    return list(dict.fromkeys(map(redacted, found)))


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
        if "cautions" not in figures:  # the first release had them only on the page
            figures["cautions"] = cautions_of(Stored(figures, folder))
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
