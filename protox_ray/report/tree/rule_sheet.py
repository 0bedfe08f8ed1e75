"""A tree on one page to print and hand over: its rules, how well it did, and where it may not."""

from dataclasses import replace
from html import escape

import numpy as np

from protox_ray.report.common.scores import Figures
from protox_ray.report.common.wording import count
from protox_ray.report.tree.diagram import leaf_numbers
from protox_ray.report.tree.outline import outline
from protox_ray.report.tree.verdict import tree_verdict
from protox_ray.trees.measure.records import tree_result
from protox_ray.trees.model.named import NamedTree

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Rule sheet</title>
<style>
@page { margin: 15mm; }
body { font: 10pt/1.35 system-ui, sans-serif; max-width: 180mm; margin: 0 auto; }
body { overflow-wrap: anywhere; }
h1 { font-size: 16pt; }
h2 { font-size: 11pt; margin: 1.2em 0 0.3em; }
table { width: 100%; border-collapse: collapse; }
caption { text-align: left; padding-bottom: 0.4em; }
th, td { text-align: right; padding: 0.1em 0.5em; border-bottom: 1px solid #ddd; }
th, td:first-child, td:last-child { white-space: nowrap; }
@media screen { body { padding: 0 12px; font-size: 15px; } }
@media (max-width: 500px) { meter { display: none; } }
</style>"""
_HOW_TO_READ = "Start at the top, and follow each answer down to an action in bold."
_UNMEASURED = (
    "This sheet was made from the tree alone, which may have been edited, so it has no figures "
    "and no shares of visits. A run's folder has both, and so has a tree after `measure`."
)


def rule_sheet(named: NamedTree, result: Figures | None) -> str:
    """`result` holds the figures of this very tree, if it has been measured."""
    if result is None:  # any edit changes which states the tree comes to
        named = replace(named, shares=np.full_like(named.shares, np.nan))
    settings = (result or {}).get("settings", {})
    subject = settings["env"]["id"] if settings.get("env") else settings.get("data")
    title = f"Rules for {subject}" if isinstance(subject, str) else "Rules"
    verdict = tree_verdict(tree_result(result), named.actions.discrete, [], []) if result else None
    parts = [
        _HEAD,
        f"<h1>{escape(title)}</h1>",
        f"<p>{escape(verdict.sentence if verdict else _UNMEASURED)}</p>",
        outline(named, _HOW_TO_READ, leaf_numbers(named)),  # as the cautions number them
        f"<h2>What it reads</h2><p>{escape(_what_it_reads(named))}</p>",
    ]
    if result and verdict and (cautions := result.get("cautions", verdict.cautions)):
        items = "".join(f"<li>{escape(caution)}</li>" for caution in cautions)
        parts.append(f"<h2>Where not to trust it</h2><ul>{items}</ul>")
    return "\n".join([*parts, "</html>\n"])


def _what_it_reads(named: NamedTree) -> str:
    """A category counts once, by its own name."""
    names = [
        named.categories[column].name if column in named.categories else feature.name
        for column, feature in enumerate(named.features)
    ]
    read = dict.fromkeys(names[named.features.index(feature)] for feature in named.used_features)
    view, offered = named.preprocessing.view, count(len(set(names)), "feature")
    source = f"the {offered}" + (f" of the view {view}" if view else "")
    return f"Of {source}, it reads {', '.join(read) or 'none'}."
