"""The manual is true: its examples run, its links lead somewhere, and its reference is whole."""

import re
import shlex
import sys
from pathlib import Path

import pytest
import yaml
from typer.main import get_command

import protox_ray
from benchmarks import draw
from benchmarks.markdown import filled
from protox_ray.agents.spec import AgentSpec
from protox_ray.agents.training.settings import TrainSettings
from protox_ray.audits.diagnosis.settings import DiagnoseSettings
from protox_ray.audits.failures.settings import AuditSettings
from protox_ray.audits.limits.settings import StressSettings
from protox_ray.cli.commands import app
from protox_ray.commands.check import CheckJob
from protox_ray.commands.evaluate import EvaluateJob
from protox_ray.commands.prototypes import PrototypeSettings
from protox_ray.commands.run_config import RunConfig
from protox_ray.data.spec import DataSpec
from protox_ray.distributed.search_space import SearchSpace
from protox_ray.envs.spec import EnvSpec
from protox_ray.rollouts.recording import RecordSettings
from protox_ray.runs.workspace import Job
from protox_ray.trees.settings import TreeSettings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WORKED_EXAMPLE = ROOT / "docs" / "example.md"  # slow, so test_worked_example.py follows it
REFERENCE = (ROOT / "docs" / "reference.md").read_text()
COMMANDS = get_command(app).commands
SECTIONS = {
    "Everywhere": Job,
    "Run config": RunConfig,
    "Environment": EnvSpec,
    "Agent": AgentSpec,
    "Data": DataSpec,
    "Training": TrainSettings,
    "Evaluation": EvaluateJob,
    "Check": CheckJob,
    "Audit": AuditSettings,
    "Stress": StressSettings,
    "Diagnosis": DiagnoseSettings,
    "Recording": RecordSettings,
    "Tree": TreeSettings,
    "Prototypes": PrototypeSettings,
}


def blocks(page):
    """Each fenced block's language, the words after it, and its text."""
    return re.findall(r"^```(\w+) ?(.*)\n((?s:.*?))^```$", page.read_text(), re.MULTILINE)


def protox_lines(script):
    lines = (shlex.split(line, comments=True) for line in script.replace("\\\n", "").splitlines())
    return [words[1:] for words in lines if words[:1] == ["protox"]]


def having(wanted, pages=PAGES):
    pages = [page for page in pages if any(wanted(*block) for block in blocks(page))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def follow(page, protox, folder, monkeypatch):
    """Save a page's files in `folder`, and run its tested blocks there, in order."""
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", [*sys.path, str(folder)])
    for language, note, text in blocks(page):
        if title := re.fullmatch(r'title="(.+)"', note):
            (folder / title[1]).write_text(text)
        elif (language, note) == ("python", "tested"):
            exec(text, {})
        elif note in ("tested", "tested, exits 1"):
            for name, *arguments in protox_lines(text):
                has_workers = any(p.name == "workers" for p in COMMANDS[name].params)
                outcome = protox(name, *arguments, *("--workers", 0) * has_workers)
                assert outcome.status == (note != "tested"), outcome.err
                assert outcome.out


@having(lambda language, note, text: note == "tested", [p for p in PAGES if p != WORKED_EXAMPLE])
def test_the_examples_run_in_order(page, protox, tmp_path, monkeypatch):
    follow(page, protox, tmp_path, monkeypatch)


@having(lambda language, note, text: language == "sh" and protox_lines(text))
def test_every_command_shown_has_the_flags_shown(page):
    for language, _, text in blocks(page):
        for name, *arguments in protox_lines(text) if language == "sh" else ():
            assert COMMANDS[name].make_context(name, arguments).args == []


@having(lambda language, note, text: language == "yaml")
def test_every_config_shown_is_valid(page):
    for values in (
        yaml.safe_load(text) for language, _, text in blocks(page) if language == "yaml"
    ):
        if "target" in values:
            SearchSpace.parse(values).check(PrototypeSettings)
        else:
            assert RunConfig.load(None, values).env.id == values["env"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^:)#]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text().lower(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings}


@pytest.mark.parametrize("heading", SECTIONS)
def test_the_reference_has_every_setting_with_its_default(heading):
    section = REFERENCE.partition(f"\n### {heading}\n")[2].partition("\n#")[0]
    listed = dict(re.findall(r"^\| `(\w+)` \| (?:`(.*?)` )?\|", section, re.MULTILINE))
    fields = SECTIONS[heading].model_fields
    elsewhere = {"preprocessing", *(Job.model_fields if heading != "Everywhere" else ())}
    assert listed.keys() == fields.keys() - elsewhere
    for name, shown in listed.items():
        default = fields[name].default
        assert yaml.safe_load(shown) == (
            default if isinstance(default, str | int | float) else None
        )


def test_the_reference_has_every_command_and_public_name():
    for name in (*COMMANDS, *protox_ray.__all__):
        assert re.search(rf"`{name}[ (`]", REFERENCE), name


@pytest.mark.parametrize("page", draw.PAGES, ids=lambda page: page.name)
def test_a_benchmarks_page_shows_the_stored_results(page):
    text = page.read_text()
    assert text == filled(text, draw.PAGES[page]), "run `python -m benchmarks.draw`"
