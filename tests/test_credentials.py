"""A password or a key that we are given goes to the environment, and nowhere else."""

import gymnasium
import numpy as np
import pytest

from protox_ray.credentials import HIDDEN, redacted, remember_secrets, without_secrets
from protox_ray.errors import ProtoxError
from protox_ray.settings import parse_assignments, parse_yaml
from tests.distributed.toys import TREE, sets

SECRET = "s3cr3t-4711"
ARGUMENTS = [
    {"password": SECRET},
    {"apiKey": SECRET},
    {"WANDB_KEY": SECRET},
    {"db_pass": SECRET},
    {"authtoken": SECRET},
    {"login": {"user": "me", "pwd": SECRET}},
    {"credentials": ["me", SECRET]},
    {"headers": {"Authorization": f"Bearer {SECRET}"}},
    {"dsn": f"postgresql://me:{SECRET}@plant:5432/line"},
    {"dsn": f"Server=plant;Uid=me;Pwd={SECRET};"},
    {"url": f"https://plant/line?id=1&X-Amz-Signature={SECRET}"},
    {"url": f"https://{SECRET}@plant/line"},
]


@pytest.fixture(autouse=True)
def _knowing_nothing(monkeypatch):
    monkeypatch.setattr("protox_ray.credentials._given", set())


@pytest.mark.parametrize("arguments", ARGUMENTS, ids=str)
def test_a_secret_is_neither_stored_nor_repeated(arguments):
    assert SECRET not in str(without_secrets({"env": {"args": arguments}}))
    remember_secrets({"args": arguments})
    assert SECRET not in redacted(f"Can't connect with {arguments}")


@pytest.mark.parametrize(
    "arguments",
    [
        {"plant": "sk-live-9fK2mQ7xLp04"},
        {"who": ["me", "AKIA4HJ7QW2M9XZ3KD8P"]},
        {"handle": "3f9a1c2e77b04d5e9a10c4f2"},
        {"pin": 482913},
        {"licence": "open-sesame"},
        {"login": "me:hunter"},
    ],
    ids=str,
)
def test_a_secret_is_told_by_a_rarer_name_or_by_its_looks_in_a_wrappers_arguments_too(arguments):
    secret = str(np.ravel(*arguments.values())[-1])
    env = {"id": "Plant-v0", "wrappers": [{"name": "plant:Login", "args": arguments}]}
    assert secret not in str(without_secrets({"env": env}))
    remember_secrets(env)
    assert secret not in redacted(f"Can't connect with {arguments}")


def test_other_settings_and_words_stay_as_they_are():
    ordinary = {"passengers": 3, "max_tokens": 5, "keys": ["a"], "has_key": True, "author": "me"}
    ordinary |= {"data": "abfs://box@account/steps?scheme=http", "signal": 2}
    ordinary |= {"map": "highway_v2_8x8", "start": "2026-01-01T10:00", "task": "AntMaze_UMaze-v4"}
    ordinary |= {"pin_memory": 1, "session_length": 5}
    assert without_secrets({"args": ordinary}) == {"args": ordinary}
    remember_secrets(ordinary | {"obs_key": "position"})
    assert redacted("There is no position") == "There is no position"


def plant(password, dsn, refuses=False):
    assert password == SECRET
    if refuses:
        raise ConnectionError(f"{password} is wrong, and so is {dsn.split(':')[2].split('@')[0]}")
    return gymnasium.make("CartPole-v1", max_episode_steps=10)


SUBJECT = (
    *("--env", f"{__name__}:plant", "--agent", "tests.toys:balance", "--workers", 0),
    *("--env-arg", f"password={SECRET}", "--env-arg", f"dsn=opc://me:{SECRET}2@plant"),
)


@pytest.mark.parametrize(
    "command",
    [("record", "--steps", 10), ("tree", "--depth", 1, *sets(**TREE))],
    ids=lambda c: c[0],
)
def test_no_file_of_a_run_holds_it(protox, tmp_path, command):
    outcome = protox(*command, *SUBJECT, "--out", tmp_path)
    assert outcome.status == 0
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in content for content in written)
    assert SECRET not in outcome.out + outcome.err


def test_an_environments_own_error_is_told_without_it(protox):
    outcome = protox("evaluate", *SUBJECT, "--env-arg", "refuses=true")
    assert f"{HIDDEN} is wrong, and so is {HIDDEN})" in outcome.err


@pytest.mark.parametrize("start", "*!")
def test_a_secret_that_cant_be_read_is_not_quoted(start):
    with pytest.raises(ProtoxError, match=r"line 2, isn't valid YAML: put its secret in quotes\.$"):
        parse_yaml(f"env:\n  password: {start}{SECRET}", "run.yaml")
    with pytest.raises(ProtoxError, match=r"^Can't read a secret: write it as key=value\.$"):
        parse_assignments([f"password:{start}{SECRET}"])
