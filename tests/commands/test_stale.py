"""A rerun that is stopped never leaves a new agent beside an explanation of the old one."""

import json
import shutil
from pathlib import Path

import pytest

import protox_ray
from protox_ray import ProtoxError
from tests.distributed.toys import pipeline_config

pytestmark = pytest.mark.usefixtures("beside_the_users_code")


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """Beside it are a finished `run`, and the agent of a rerun with another seed."""
    folder = tmp_path_factory.mktemp("original")
    config = pipeline_config(folder, prototypes=False, workers=0)
    protox_ray.run(config, out=folder / "run")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("protox_ray.commands.tree.distil", stop)
        with pytest.raises(KeyboardInterrupt):
            protox_ray.run(config, out=shutil.copytree(folder / "run", folder / "rerun"), seed=1)
    return config


def stop(*_):
    raise KeyboardInterrupt


def copy(config, name, tmp_path):
    return shutil.copytree(config.parent / name, tmp_path / name)


def assert_left_out(folder):
    page = Path(protox_ray.draw_report(folder)).read_text()
    assert "(tree) is stale, and is left out" in page
    assert 'id="tree"' not in page


def test_a_finished_runs_page_has_its_tree_and_no_banner(config):
    page = (config.parent / "run" / "report.html").read_text()
    assert 'id="tree"' in page
    assert "is stale" not in page


def test_the_old_tree_is_left_out_of_the_result_the_report_and_the_folder(config, tmp_path):
    rerun = copy(config, "rerun", tmp_path)
    result, agent = (json.loads((f / "result.json").read_text()) for f in (rerun, rerun / "agent"))
    assert (result["stale"], result["agent"], "tree" in result) == (["tree"], agent["agent"], False)
    assert not (rerun / "report.html").exists()
    assert_left_out(rerun)
    with pytest.raises(ProtoxError, match="no finished tree"):
        protox_ray.predict(rerun / "tree", rerun)


def test_the_first_command_brings_back_the_whole_first_run(config, tmp_path, monkeypatch):
    rerun = copy(config, "rerun", tmp_path)
    monkeypatch.setattr("protox_ray.commands.tree.distil", stop)
    result = protox_ray.run(config, out=rerun)
    assert "stale" not in result
    for name in ("agent/agent.zip", "tree/tree.json", "result.json"):
        assert (rerun / name).read_bytes() == (config.parent / "run" / name).read_bytes()


@pytest.mark.parametrize("forgotten", [[], ["made_from"]], ids=["today", "first release"])
def test_a_driver_killed_right_after_training_is_found_out_too(config, tmp_path, forgotten):
    run = copy(config, "run", tmp_path)
    shutil.copytree(config.parent / "rerun" / "agent", run / "agent", dirs_exist_ok=True)
    result = json.loads((run / "result.json").read_text())
    (run / "result.json").write_text(json.dumps({k: result[k] for k in result.keys() - forgotten}))
    assert_left_out(run)
