"""A user's mistake exits 2 with one message, before Ray starts and before anything is written."""

import shlex

import pytest
from typer.main import get_command

from protox_ray.cli.commands import app
from protox_ray.distributed import cluster

SUBJECT = "--env CartPole-v1 --agent tests.toys:balance"
MISTAKES = {
    "tree --env CartPole-v1 --agent absent.zip": "absent.zip",
    "tree --env CartPol-v1 --agent tests.toys:balance": "CartPole",
    "tree --env MountainCar-v0 --agent tests.toys:balance": "The agent raised IndexError",
    "tree --env CartPole-v1": "either --env and --agent, or --data",
    f"tree {SUBJECT} --set dept=2": "Did you mean 'depth'?",
    f"tree {SUBJECT} --set depth": "write it as key=value",
    f"tree {SUBJECT} --set env=Acrobot-v1": "'env' is an argument of the command",
    f"tree {SUBJECT} --set depth=2 --set depth=3": "'depth' is given twice",
    f"tree {SUBJECT} --set workers=2 --workers 0": "'workers' is given twice",
    f"tree {SUBJECT} --env-arg a.b=1 --env-arg a.b=2": "'a.b' is given twice",
    f"tree {SUBJECT} --agent-arg source=other.zip": "'source' is given twice",
    "tree --data a.csv --data-arg action_names=[a] --action-names b": "'action_names' is given",
    "run --set tree=false --set tree.depth=2": "'tree' is given twice",
    f"tree {SUBJECT} --sampler bocks": "'bocks' for sampler",
    f"tree {SUBJECT} --feature-names a,b": "4",
    f"tree {SUBJECT} --workers -1": "-1 for workers",
    "tree --data absent.csv --trust": "--trust goes with --agent",
    "tree --data absent.csv": "absent.csv",
    f"record {SUBJECT} --noise 2": "2.0 for noise",
    "train --env CartPole-v1 --algo td3": "td3",
    "prototypes --data absent.npz": "absent.npz",
    "run absent.yaml": "absent.yaml",
    "run --set tree.dept=2": "Unknown setting 'tree.dept'",
    "run --set out=elsewhere": "'out' is an argument of the command",
    "run --set tree=false --set prototypes=false": "Neither a tree nor prototypes",
    "sweep absent.yaml --data absent.npz": "absent.yaml",
    "compare absent absent --data absent.npz --step 0": "absent doesn't exist",
}


@pytest.fixture(autouse=True)
def _no_ray(monkeypatch):
    monkeypatch.setattr(cluster, "session", lambda *_, **__: pytest.fail("Ray was started"))


@pytest.mark.parametrize("command", MISTAKES)
def test_a_mistake_gets_one_message_and_writes_nothing(protox, tmp_path, command):
    outcome = protox(*shlex.split(command), "--out", tmp_path / "out")
    assert (outcome.status, outcome.out) == (2, "")
    (message,) = outcome.err.splitlines()
    assert message.startswith("Error: ")
    assert MISTAKES[command] in message
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "command", ["run", f"tree {SUBJECT}", f"record {SUBJECT}", "train --env CartPole-v1"]
)
def test_a_folder_of_someone_elses_files_is_left_alone(protox, tmp_path, command):
    (tmp_path / "result.json").write_text("mine")
    outcome = protox(*shlex.split(command), "--out", tmp_path)
    assert outcome.status == 2
    assert "holds files that protox didn't write (result.json)" in outcome.err
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("result.json", "mine")
    ]


def test_a_report_needs_a_finished_run(protox, tmp_path):
    outcome = protox("report", tmp_path)
    assert outcome.status == 2
    assert "has no result.json" in outcome.err


def test_a_users_text_is_not_taken_for_markup(protox):
    outcome = protox("evaluate", "--env", "CartPole-v1", "--agent", "[bold]:smile:[/x].zip")
    assert "[bold]:smile:[/x].zip" in outcome.err


def test_a_file_in_place_of_a_module_is_answered_with_the_modules_name(
    protox, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "worlds.py").write_text("")
    outcome = protox("evaluate", "--env", "worlds.py:make", "--agent", "tests.toys:balance")
    assert outcome.status == 2
    assert "worlds, in place of worlds.py" in outcome.err


@pytest.mark.parametrize("command", get_command(app).commands.values(), ids=lambda c: c.name)
def test_a_flag_that_takes_one_value_is_refused_a_second(protox, command):
    for flag in command.params:
        if flag.param_type_name == "option" and not (flag.multiple or flag.is_flag):
            outcome = protox(command.name, flag.opts[0], 1, f"{flag.opts[0]}=2")
            assert outcome.status == 2
            assert outcome.err == f"Error: {flag.opts[0]} is given 2 times. Give it once.\n"
