"""A run's stored results as one self-contained page."""

import base64
import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from protox_ray.envs.actions import FAR_APART
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.report.audit.view import audit_section
from protox_ray.report.common import palette, wording
from protox_ray.report.common.scores import Figures, return_board
from protox_ray.report.common.verdict import agent_verdict
from protox_ray.report.comparison.section import comparison_section
from protox_ray.report.prototypes.view import prototype_section
from protox_ray.report.results import RESULT_FILE, page_stamp
from protox_ray.report.stored import Stored
from protox_ray.report.tree.view import tree_section
from protox_ray.storage import Location, last_name
from protox_ray.trees.model.rules import one_line

_STYLES = ("common/page.css", "audit/style.css")
_SCRIPTS = (
    "common/elements.js",
    "common/saving.js",
    "common/player.js",
    "tree/diagram.js",
    "tree/gains.js",
    "tree/replay.js",
    "prototypes/replay.js",
    "audit/replay.js",
    "common/page.js",
    "common/links.js",
)


def render(folder: Location) -> str:
    """The page for a folder of any command's results."""
    with failing_as(
        f"Can't draw a report from {folder}: its data is damaged. Run its command again"
    ):
        sections = _sections(Stored(folder))
        style, script = ("\n".join(map(_static, names)) for names in (_STYLES, _SCRIPTS))
        policy = (
            f"default-src 'none'; img-src data:; style-src {_allow(style)}; "
            f"script-src {_allow(script)}; base-uri 'none'; form-action 'none'"
        )
        page = _templates().get_template("page.html")
        return page.render(sections, style=style, script=script, policy=policy) + page_stamp(folder)


def _sections(root: Stored) -> dict[str, Any]:
    result = root.result
    if root.is_stale():
        stale = result["parts"] + result.get("stale", [])
        result = {"stale": stale} | {key: result[key] for key in ("settings", "versions")}
    parts = [Stored(root.folder / name) for name in result.get("parts", ())]
    holding = dict.fromkeys(result, root) | {key: part for part in parts for key in part.result}
    agent = result.get("agent")
    sections: dict[str, Any] = dict.fromkeys(("tree", "prototypes", "comparison", "audit", "agent"))
    if "tree" in holding:
        sections["tree"] = tree_section(holding["tree"])
    if "prototypes" in holding:
        sections["prototypes"] = prototype_section(holding["prototypes"], result)
    if "comparison" in holding:
        sections["comparison"] = comparison_section(holding["comparison"])
    if "audit" in holding:
        sections["audit"] = audit_section(holding["audit"])
    if not (any(sections.values()) or agent or "stale" in result):
        raise ProtoxError(f"{root.folder / RESULT_FILE} holds no figures to report.")
    if agent and not any(sections.values()):
        sections["agent"] = {
            "verdict": agent_verdict(agent),
            "board": return_board({"Agent": agent}, {}),
        }
    return sections | {
        "subject": _subject(result["settings"]),
        "source": _agent_name(result["settings"]),
        "run": root.folder.name,
        "stale": result.get("stale"),
        "changed": [
            ("" if part is root else f"{part.folder.name}/") + name
            for part in (root, *parts)
            for name in part.changed()
        ],
        "settings": list(_flattened(result["settings"], "")),
        "versions": result["versions"],
    }


def _subject(settings: Figures) -> str:
    """The environment, or else the name of the demonstrations."""
    if settings.get("env"):
        return str(settings["env"]["id"])
    data = settings["data"]
    source: str = data if isinstance(data, str) else data["source"]
    return last_name(source)


def _agent_name(settings: Figures) -> str | None:
    """None, unless the run was given an agent."""
    return last_name(settings["agent"]["source"]) if settings.get("agent") else None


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
