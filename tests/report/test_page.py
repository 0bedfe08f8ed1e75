"""Every kind of folder gives a whole page, or a clear message."""

import json
import re
import runpy
import shutil
import subprocess
import sys

import matplotlib
import numpy as np
import pytest

import protox_ray
from protox_ray.commands.report import ensure_report
from protox_ray.data.recording.pictures import data_uri
from protox_ray.report.common.wording import share
from protox_ray.report.tree import diagram as tree_diagram
from protox_ray.report.tree import view as tree_section
from protox_ray.storage import Location
from protox_ray.trees.search.dagger import Dagger
from tests.report.reading import drawn, plots, words
from tests.report.runs import (
    DOT,
    SHOWN_ACTIONS,
    SHOWN_FEATURES,
    edited_copy,
    name_corner,
    store_tree,
)
from tests.toys import QUICK, named, random_tree, stump


def page_of(folder):
    return (folder / "report.html").read_text()


def result_of(folder):
    return json.loads((folder / "result.json").read_text())


def test_a_whole_run_gives_both_verdicts_before_anything_else(whole_run):
    result = result_of(whole_run)
    top = words(page_of(whole_run).partition('<section id="tree">')[0])
    assert f"A tree of {result['tree']['leaves']} leaves plays" in top
    assert f"A model of {result['prototypes']['count']} prototypes takes" in top
    for figures, keys in (
        (result["tree"], ["fidelity", "constant_fidelity"]),
        (result["prototypes"], ["fidelity", "fidelity_flip", "lookup_fidelity"]),
    ):
        for key in keys:
            assert words(share(figures[key], figures.get(f"{key}_ci95"))) in top
    assert top.count("against 30 ± 0; random") == 2
    for episodes in (result["agent"]["episodes"], 2):
        assert f"Mean return over {episodes} test episodes." in top


def test_a_whole_run_has_every_plot_and_users_names_are_no_formulas(whole_run):
    found = plots(page_of(whole_run))
    assert list(found) == [
        *("Agent", "Tree", "Where they differ", "Return by depth", "Return by iteration"),
        *("Confusion matrix", "Fidelity by distance"),
        *("Before the isometry layer", "After the isometry layer"),
    ]
    assert {*SHOWN_FEATURES, SHOWN_ACTIONS[0]} <= {*found["Tree"]}
    assert any(text.startswith("_a $b$ & <!--") for text in found["After the isometry layer"])


def test_policy_py_under_users_names_runs_and_acts_as_the_tree(whole_run):
    states = np.random.default_rng(0).uniform(-1, 1, (50, 2))
    act = runpy.run_path(str(whole_run / "tree/policy.py"))["act"]
    assert list(map(act, states)) == protox_ray.load_policy(whole_run / "tree").act(states).tolist()


def test_an_offline_tree_claims_no_return(offline_tree):
    page = page_of(offline_tree)
    assert "was not tested in play" in words(page)
    assert "How well it plays" not in page
    assert list(plots(page)) == ["Fidelity by depth"]


def test_the_refined_tree_is_marked_as_a_replacement(refined_tree):
    first, refined = map(words, page_of(refined_tree).split('<section id="refined">'))
    assert refined.startswith("The refined tree a replacement, not an explanation")
    assert words((refined_tree / "refined/policy.py").read_text()) in refined
    assert "with an R² of" in first
    assert "Only the first of the action's 2 parts is shown." in first


def test_a_linear_run_plots_return_against_size_and_against_fidelity(linear_run):
    found = plots(page_of(linear_run))
    assert {"parameters", "one linear map", "agent"} <= {*found["Return by size"]}
    assert {"start", "least fidelity allowed"} <= {*found["Return against fidelity"]}
    assert "with fidelity to be kept at 0.9 or more" in words(page_of(linear_run))
    assert "Leaves over the gait" not in found


def test_a_gait_has_a_row_for_each_leaf_in_the_order_of_their_turns(walker):
    # The hip peaks at 0 and the knee a quarter later: yes-yes, no-yes, no-no and yes-no.
    texts = plots(page_of(walker))["Leaves over the gait"]
    assert [text for text in texts if text.isdigit()] == ["1", "3", "4", "2"]
    assert "A cycle takes about 20 steps, and starts where hip peaks." in words(page_of(walker))


def test_an_interrupted_tree_says_so(tmp_path, monkeypatch):
    rounds = Dagger.rounds

    def one_round(*arguments):
        yield next(rounds(*arguments))
        raise KeyboardInterrupt

    monkeypatch.setattr(Dagger, "rounds", one_round)
    with pytest.raises(KeyboardInterrupt):
        protox_ray.fit_tree(DOT, name_corner, out=tmp_path, **QUICK)
    text = words(drawn(tmp_path))
    assert "was not tested in play" in text
    assert "Where not to trust it The run was interrupted" in text


def test_a_one_leaf_tree_from_one_episode_has_a_page(tmp_path):
    tree = named(random_tree(np.random.default_rng(0), 0, 1, choices=[1]), ["x"], ["no", "yes"])
    store_tree(tmp_path, tree, np.zeros((4, 1)), np.array([1, 1, 1, 0]), np.zeros(4))
    text = words(drawn(tmp_path))
    assert "A tree of 1 leaf was not tested in play, and takes the agent's action 75.0% of" in text
    assert "doesn't clearly beat that of a constant action" in text
    assert "only 1 episode, so there are no intervals" in text


def test_leaves_are_ranked_by_their_part_of_the_disagreement(tmp_path):
    # Above: 2 of 2 states are wrong. Below: 3 of 8, a lower rate but the larger part.
    states, actions = np.array([[1.0]] * 2 + [[-1.0]] * 8), np.array([0, 0, 1, 1, 1, 0, 0, 0, 0, 0])
    tree = named(stump([1], 0, below=0, above=1), ["x"], ["stay", "go"])
    text = words(drawn(store_tree(tmp_path, tree, states, actions, np.arange(10) // 5)))
    assert (
        "Leaf 2: stay 60.0% of the disagreement. 80.0% of the states end here, and the agent does "
        "something else in 37.5% of them. no x > 0 Leaf 1: go 40.0% of the disagreement."
    ) in text


def test_a_perfect_tree_disagrees_nowhere(tmp_path):
    tree = named(stump([1], 0, below=0, above=1), ["x"], ["stay", "go"])
    states, actions = np.array([[1.0], [-1.0]] * 5), np.array([1, 0] * 5)
    text = words(drawn(store_tree(tmp_path, tree, states, actions, np.arange(10) // 2)))
    assert "Nowhere: the tree takes the agent's action in every test state." in text
    assert "100% ± 30.8 of the time" in text  # ten hits in a row have a 2.5% chance at 69.2%


def test_listings_too_long_for_the_page_are_left_in_their_files(deep_tree, monkeypatch):
    monkeypatch.setattr(tree_section, "MAX_LISTING", 1000)
    monkeypatch.setattr(tree_diagram, "RULE_CHARACTERS", 1000)
    page = drawn(deep_tree)
    assert "policy.py is too large for this page" in words(page)
    assert "They are too long to list here." in words(page)
    assert len(page) < 500_000


def test_prototypes_without_an_environment_claim_no_return(whole_run, tmp_path):
    def unplayed(result):
        result["settings"]["env"] = None
        for key in ("return_mean", "return_ci95", "episodes"):
            del result["prototypes"][key]

    page = drawn(edited_copy(whole_run / "prototypes", tmp_path / "run", "result.json", unplayed))
    assert "<h1>trajectories</h1>" in page
    assert "was not tested in play" in page
    assert "How well it plays" not in page
    assert "The sweep" not in page


def test_a_sweep_lists_every_trial_and_draws_its_front(offline_tree, tmp_path):
    def trial(depth, status, **metrics):
        return {
            "config": {"depth": depth},
            "status": status,
            "best": depth == 2,
            "metrics": metrics,
        }

    trials = [
        trial(1, "stopped early", select_return=10.5, parameters=4, score=-9.5),
        trial(3, "failed"),
        trial(2, "finished", select_return=20.0, parameters=10, score=0.1),
    ]
    folder = edited_copy(
        offline_tree, tmp_path / "run", "result.json", lambda r: r.update(sweep={"tree": trials})
    )
    page = drawn(folder)
    assert "chosen 2 20 10 0.1 stopped early 1 10.5 4 −9.5 failed 3 – – –" in words(page)
    assert {"front", "chosen", "stopped early", "parameters"} <= {*plots(page)["Tree trials"]}


def test_a_comparison_gives_each_models_account(comparison):
    models, text = result_of(comparison)["comparison"]["models"], words(page_of(comparison))
    assert "At step 5 of episode 1, both models choose" in text
    for name in ("prototypes", "<b>other"):
        assert f"{name} Chooses" in text
    shown = [float(total) for total in re.findall(r"evidence (\S[\d.]+)", text.replace("−", "-"))]
    assert shown == pytest.approx([max(model["evidence"]) for model in models], abs=0.005)


@pytest.mark.slow
def test_a_trained_agent_has_a_page_with_its_return(tmp_path):
    agent = protox_ray.train("CartPole-v1", out=tmp_path, steps=200, checkpoints=1, workers=0)[
        "agent"
    ]
    sentence = re.search(r"The agent earns a return of ([\d.]+) ±", words(drawn(tmp_path)))
    assert float(sentence[1]) == pytest.approx(agent["return_mean"], rel=0.02)


@pytest.mark.slow
def test_the_largest_and_noisiest_pictures_keep_the_page_under_15_mb(whole_run, tmp_path):
    rng = np.random.default_rng(0)
    noise = [data_uri(rng.integers(256, size=(256, 256, 3))) for _ in range(4)]

    def enlarge(stored):
        stills = dict.fromkeys(("overlay", "overlay_before", "importance"), noise[0])
        stored["prototypes"] = [stored["prototypes"][0] | stills | {"frames": noise}] * 64
        stored["replay"] |= {"frames": noise * 75, "agent": [0] * 300, "model": [0] * 300}
        stored["replay"] |= {"contenders": [[0, 1]] * 300, "values": [[]] * 300}
        stored["replay"]["named"] = dict.fromkeys(("agent", "model"), ["left"] * 300)
        stored["replay"]["similarities"] = rng.random((300, 64)).tolist()

    file = "report/prototypes.json"
    folder = edited_copy(whole_run / "prototypes", tmp_path / "run", file, enlarge)
    assert (folder / file).stat().st_size > 30e6
    assert 5e6 < len(drawn(folder).encode()) < 15e6


def test_the_same_data_gives_the_same_page_whatever_the_users_matplotlib_style(offline_tree):
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        assert page_of(offline_tree).startswith(drawn(offline_tree))


@pytest.mark.slow
def test_drawing_loads_no_torch_ray_or_environment(whole_run, tmp_path):
    moved = shutil.copytree(whole_run, tmp_path / whole_run.name)
    shutil.rmtree(moved / "trajectories")
    (moved / "report.html").unlink()
    script = (
        "import sys, protox_ray; protox_ray.draw_report(sys.argv[1]);"
        "print(*{'torch', 'ray', 'stable_baselines3', 'tests.report.runs'} & {*sys.modules})"
    )
    done = subprocess.run([sys.executable, "-c", script, moved], capture_output=True, check=True)
    assert (done.stdout.strip(), done.stderr) == (b"", b"")
    assert page_of(moved) == page_of(whole_run)


def test_a_page_is_drawn_again_only_when_cut_short_or_out_of_date(offline_tree, tmp_path):
    folder = shutil.copytree(offline_tree, tmp_path / offline_tree.name)
    page, whole = folder / "report.html", page_of(folder)
    written = page.stat().st_mtime_ns
    ensure_report(Location.of(folder))
    assert page.stat().st_mtime_ns == written
    page.write_text(whole[:-20])
    ensure_report(Location.of(folder))
    assert page_of(folder) == whole
    (folder / "result.json").write_text(json.dumps(result_of(folder)))
    ensure_report(Location.of(folder))
    assert page_of(folder) != whole


def test_a_file_edited_since_the_run_is_named_on_the_page(offline_tree, tmp_path):
    folder = shutil.copytree(offline_tree, tmp_path / "run")
    (folder / "policy.py").write_text("def act(observation):\n    return 0\n")
    assert "policy.py changed after the run" in words(drawn(folder))
    assert "changed after the run" not in page_of(offline_tree)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("result.json", None, "has no result.json"),
        ("result.json", '{"format": "protox-result", "format_version": 1}', "no figures to report"),
        ("tree.json", None, "tree.json is missing"),
        ("tree.json", '{"format": "protox-tr', "tree.json is damaged"),
        ("report/tree.json", None, "report/tree.json is missing"),
        ("report/tree.json", "[]", "isn't a protox-report file"),
        ("report/tree.json", '{"format": "protox-report", "format_version": 9}', "version 9"),
        ("report/tree.json", '{"format": "protox-report", "format_version": 1}', "is damaged"),
    ],
)
def test_damaged_data_is_named_and_the_old_page_is_kept(
    protox, offline_tree, tmp_path, file, content, message
):
    folder = shutil.copytree(offline_tree, tmp_path / "run")
    if content is None:
        (folder / file).unlink()
    else:
        (folder / file).write_text(content)
    outcome = protox("report", folder)
    assert outcome.status == 2
    assert message in outcome.err
    assert page_of(folder) == page_of(offline_tree)
