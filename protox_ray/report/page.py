"""A run's stored results as one self-contained page."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import PurePosixPath
from posixpath import normpath
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.environment import TemplateModule

from protox_ray.envs.actions import FAR_APART
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.report.common import palette, wording
from protox_ray.report.common.scores import Figures, Scoreboard
from protox_ray.report.common.verdict import Headline
from protox_ray.report.registry import cautions_by_section, sections_of
from protox_ray.report.results import RESULT_FILE
from protox_ray.report.section import Section
from protox_ray.report.stored import Stored, is_stale
from protox_ray.storage import Location, last_name
from protox_ray.text import one_line

# The sections' own assets go between these. Links come last, as they may lead into any section.
_FIRST = ("common/page.css", "common/elements.js", "common/saving.js", "common/player.js")
_LAST = ("common/page.js", "common/links.js")


@dataclass(frozen=True)
class _Shown:
    """A section as the page has it. `body` is what its template wrote, set and defined."""

    verdict: Headline
    boards: list[Scoreboard]
    body: TemplateModule

    @property
    def has_intervals(self) -> bool:
        return bool(self.boards) or "±" in f"{self.verdict.sentence}{self.body}"

    @property
    def has_baselines(self) -> bool:
        return any(row.baseline for board in self.boards for row in board.rows)


def render(folder: Location) -> str:
    """The page for a folder of any command's results."""
    with failing_as(
        f"Can't draw a report from {folder}: its data is damaged. Run its command again"
    ):
        whole = _current(folder)
        sections = sections_of(whole)
        if not (sections or "stale" in whole.result):
            raise ProtoxError(f"{folder / RESULT_FILE} holds no figures to report.")
        settings = whole.result["settings"]
        shown = list(map(_show, sections, cautions_by_section(whole, sections)))
        page = _templates().get_template("page.html")
        return page.render(
            _assets(sections),
            shown=shown,
            terms={k: v for part in shown for k, v in getattr(part.body, "terms", {}).items()},
            kind=" and ".join(s.title for s in sections).capitalize() or "Unfinished run",
            about=_about(sections, settings),
            subject=_subject(settings),
            run=folder.name,
            stale=whole.result.get("stale"),
            changed=[file.path.removeprefix(f"{folder.path}/") for file in whole.changed()],
            settings=list(_flattened(settings, "")),
            versions=whole.result["versions"],
        )


def _current(folder: Location) -> Stored:
    """The folder's result, without its figures if a stage has been replaced since."""
    whole = Stored.open(folder)
    if not is_stale(folder):
        return whole
    kept = {key: whole.result[key] for key in ("settings", "versions")}
    return Stored(kept | {"stale": whole.result["parts"] + whole.result.get("stale", [])}, folder)


def _show(section: Section, cautions: list[str]) -> _Shown:
    templates = _templates()
    parts = templates.get_template("common/parts.html").module
    template = templates.get_template(str(_template_of(section)))
    body = template.make_module({"section": section, "view": section.view(), "parts": parts})
    return _Shown(Headline(section.headline(), cautions), section.boards(), body)


def _template_of(section: Section) -> PurePosixPath:
    """Beside its module, within this package."""
    module = type(section).__module__.removeprefix(f"{__package__}.")
    return PurePosixPath(*module.split(".")).with_suffix(".html")


def _assets(sections: Sequence[Section]) -> dict[str, str]:
    """The page's style and script, and the policy that admits those and nothing else."""
    own = [normpath(_template_of(s).parent / name) for s in sections for name in s.assets]
    names = dict.fromkeys([*_FIRST, *own, *_LAST])
    style, script = (
        "\n".join(_static(name) for name in names if name.endswith(kind))
        for kind in (".css", ".js")
    )
    policy = (
        f"default-src 'none'; img-src data:; style-src {_allow(style)}; "
        f"script-src {_allow(script)}; base-uri 'none'; form-action 'none'"
    )
    return {"style": style, "script": script, "policy": policy}


def _about(sections: Sequence[Section], settings: Figures) -> str:
    """For a reader who was sent the page, and has never run the program."""
    agent = "a trained agent"
    if isinstance(given := settings.get("agent"), dict):
        agent += f" ({wording.shortened(last_name(given['source']), 80)})"
    said = [s.about.format(agent="it" if i else agent) for i, s in enumerate(sections)]
    return f"This page {'. It also '.join(said) or 'is of a run that did not finish'}."


def _subject(settings: Figures) -> str:
    """The environment, or else the name of the demonstrations."""
    if settings.get("env"):
        return str(settings["env"]["id"])
    data = settings["data"]
    source: str = data if isinstance(data, str) else data["source"]
    return last_name(source)


def _flattened(settings: Figures, prefix: str) -> Iterator[tuple[str, Any]]:
    """Nested settings under dotted names, without those that are unset."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value not in (None, []):
            yield prefix + key, value


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("protox_ray", "report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    templates.globals |= {"palette": palette, "FAR_APART": FAR_APART}
    templates.filters |= {
        "amount": wording.amount,
        "as_file": _as_file,
        "counted": wording.count,
        "one_in": wording.one_in,
        "one_line": one_line,
        "returns": wording.returns,
        "rough": wording.rough,
        "share": wording.share,
        "shortened": wording.shortened,
        "signed": wording.signed,
        "terms": wording.terms,
    }
    return templates


def _as_file(text: str) -> str:
    """An address from which a link can download `text`."""
    return "data:application/octet-stream;base64," + base64.b64encode(text.encode()).decode()


def _static(name: str) -> str:
    return (files("protox_ray.report") / name).read_text(encoding="utf-8")


def _allow(inline: str) -> str:
    """The source by which a Content-Security-Policy admits exactly this script or style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"
