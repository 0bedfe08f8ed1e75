"""The runs that the report's tests share, and a browser that watches for faults."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import protox_ray
from protox_ray.trees.model.leaves import LinearLeaves
from tests.report.runs import DOT, FOLDER, JOINTS, POINTER, name_corner, point, store_tree
from tests.toys import QUICK, named, random_tree

SEARCH = {key: value for key, value in QUICK.items() if key != "workers"}
PROTOTYPES = {"encoder_steps": 3, "projections": 1, "per_action": 2}


@pytest.fixture(scope="session")
def whole_run(tmp_path_factory):
    """A tree and prototypes for one agent, with its trajectories."""
    folder = tmp_path_factory.mktemp("runs") / FOLDER
    protox_ray.run(
        out=folder,
        env=DOT,
        agent=name_corner,
        record={"steps": 600},
        tree=SEARCH | {"depth": 2, "pictures": True},
        prototypes=PROTOTYPES | {"play_episodes": 2},
        workers=0,
    )
    return folder


@pytest.fixture(scope="session")
def offline_tree(whole_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("offline")
    protox_ray.fit_tree(data=whole_run / "trajectories", out=folder, max_depth=2, workers=0)
    return folder


@pytest.fixture(scope="session")
def refined_tree(tmp_path_factory):
    """Its actions are continuous, in two dimensions."""
    folder = tmp_path_factory.mktemp("refined")
    protox_ray.fit_tree(
        POINTER, point, out=folder, depth=2, refine=True, refine_steps=3000, **QUICK
    )
    return folder


@pytest.fixture(scope="session")
def deep_tree(tmp_path_factory):
    """1,024 leaves, over 20 features."""
    rng = np.random.default_rng(0)
    features = [f"sensor_{index}" for index in range(20)]
    tree = named(random_tree(rng, 10, 20, choices=[0, 1, 2]), features, ["a", "b", "c"])
    states, actions = rng.normal(size=(400, 20)), rng.integers(3, size=400)
    folder = store_tree(
        tmp_path_factory.mktemp("deep"), tree, states, actions, np.arange(400) // 40
    )
    protox_ray.draw_report(folder)
    return folder


@pytest.fixture(scope="session")
def six_joints(tmp_path_factory):
    """32 leaves, each of six quantities. The agent is the tree, but for a knee at one leaf."""
    rng = np.random.default_rng(1)
    tree = random_tree(rng, 5, 3, outputs=6)
    tree.weights[:], tree.thresholds[:] = tree.weights.round(2), tree.thresholds.round(2)
    tree.values[:] = tree.values.round(2)
    states = rng.normal(size=(400, 3))
    actions = tree.act(states) + rng.normal(0, 0.05, (400, 6))
    leaves = tree.leaves_of(states)
    # The commonest leaf of the half of the tree in which the replay doesn't start.
    weak = np.bincount(leaves[(leaves < 47) != (leaves[0] < 47)]).argmax()
    actions[leaves == weak, 4] += 6
    folder = tmp_path_factory.mktemp("joints")
    tree = named(tree, ["height", "forward_velocity", "torso_angle"], JOINTS)
    store_tree(folder, tree, states, actions, np.arange(400) // 80)
    protox_ray.draw_report(folder)
    return folder


@pytest.fixture(scope="session")
def walker(tmp_path_factory):
    """A linear leaf for each quarter of a gait of 20 steps. Its leaves don't read the noise."""
    rng, angles = np.random.default_rng(0), np.arange(600) * 2 * np.pi / 20 + 0.1
    states = np.column_stack([np.cos(angles), np.sin(angles), *rng.normal(size=(2, 600))])
    states[:, 1] += rng.normal(0, 0.02, 600)
    tree = random_tree(rng, 2, 4, outputs=6)
    tree.weights[:3], tree.thresholds[:3] = np.eye(4)[[0, 1, 1]], 0
    gains = rng.normal(size=(7, 6, 5)).round(2) * (rng.random((7, 6, 5)) < 0.7) * [1, 1, 1, 0, 1]
    tree = replace(tree, values=gains.reshape(7, -1), kind=LinearLeaves(tree.kind.actions, 4))
    tree = named(tree, ["hip", "knee", "wind", "noise"], JOINTS)
    folder = tmp_path_factory.mktemp("walker")
    store_tree(folder, tree, states, tree.act(states), np.arange(600) // 200)
    protox_ray.draw_report(folder)
    return folder


@pytest.fixture(scope="session")
def linear_run(tmp_path_factory):
    folder, limits = tmp_path_factory.mktemp("linear"), {"refine_steps": 3000, "min_fidelity": 0.9}
    protox_ray.fit_tree(POINTER, point, out=folder, leaves="linear", refine=True, **limits | QUICK)
    return folder


@pytest.fixture(scope="session")
def steering(tmp_path_factory):
    """Prototypes for continuous actions."""
    folder = tmp_path_factory.mktemp("steering")
    protox_ray.record(POINTER, point, out=folder / "steps", steps=450, frames=True, workers=0)
    protox_ray.fit_prototypes(folder / "steps", out=folder / "model", workers=0, **PROTOTYPES)
    return folder / "model"


@pytest.fixture(scope="session")
def comparison(whole_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("comparison")
    other = shutil.copytree(whole_run / "prototypes", folder / "<b>other")
    protox_ray.compare(
        whole_run / "prototypes", other, whole_run / "trajectories", 35, out=folder / "out"
    )
    return folder / "out"


@pytest.fixture(
    scope="module", params=["chromium", pytest.param("firefox-esr", marks=pytest.mark.slow)]
)
def browser(request):
    """The system's own, kept off the network. Playwright drives Firefox by WebDriver BiDi."""
    program = shutil.which(request.param)
    if program is None:
        pytest.skip(f"the report's browser tests need {request.param} on PATH")
    with sync_playwright() as playwright:
        if request.param == "chromium":
            quiet = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
            launched = playwright.chromium.launch(executable_path=program, args=quiet)
        else:
            launched = playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=program,
                firefox_user_prefs={
                    "network.dns.disabled": True,
                    "network.trr.mode": 5,
                    # Going back loads the page again, which is when its form is restored.
                    "browser.sessionhistory.max_total_viewers": 0,
                },
            )
        yield launched
        launched.close()


@pytest.fixture
def tab(browser):
    """A page. The test fails if it logs, throws, opens a dialog or asks for another file."""
    context = browser.new_context(viewport={"width": 1280, "height": 800}, offline=True)
    context.set_default_timeout(120_000)
    page, faults, requests = context.new_page(), [], []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    context.close()
    assert faults == []
    assert [url for url in requests if not re.match(r"data:|about:|.*/report.html(#|$)", url)] == []
