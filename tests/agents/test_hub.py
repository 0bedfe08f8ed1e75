"""`hf://` agents, from a mock of the Hub on loopback."""

import hashlib
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import numpy as np
import pytest
from stable_baselines3.common.vec_env import VecNormalize

import protox_ray
from protox_ray import ProtoxError, load_policy
from tests.agents.graphs import save_linear
from tests.agents.made import trained, vector_of
from tests.envs.worlds import world

constants = pytest.importorskip("huggingface_hub.constants")

COMMIT = "a" * 40


class Hub(BaseHTTPRequestHandler):
    """Serves the folder `server.root` as the repository me/agents."""

    def do_GET(self):
        root, path = self.server.root, urlsplit(self.path).path
        if self.server.status:
            self.send_error(self.server.status)
            return
        if path in ("/api/models/me/agents", "/api/models/me/agents/revision/v1"):
            names = [str(file.relative_to(root)) for file in root.rglob("*") if file.is_file()]
            siblings = [{"rfilename": name} for name in names]
            body = json.dumps({"id": "me/agents", "sha": COMMIT, "siblings": siblings}).encode()
        elif (name := path.removeprefix(f"/me/agents/resolve/{COMMIT}/")) != path:
            self.server.fetched.add(name)
            body = (root / name).read_bytes()
        else:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("repository")
    model = trained("PPO", scaling := VecNormalize(vector_of(takes="unit")))
    for name in ("one", "two"):
        (root / name).mkdir()
        model.save(root / name / "a.zip")
    model.save(root / "two/b.zip")
    scaling.save(root / "one/vec_normalize.pkl")
    scaling.save(root / "two/b_vecnormalize.pkl")
    (root / "one/config.yml").write_text("{policy: MlpPolicy, normalize: true}")
    (root / "one/replay.mp4").write_text("a film")
    save_linear(root / "agent.onnx", np.eye(4, 2) / 4, [None, 4])
    return root


@pytest.fixture
def hub(repository, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.root, server.fetched, server.status = repository, set(), None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE
        template = endpoint + template[template.index("/{repo_id}") :]
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        yield server
        server.shutdown()


def returns(agent):
    return protox_ray.evaluate(world(takes="unit"), agent, episodes=2, workers=0)["returns"]


def test_an_agent_comes_with_its_statistics_and_nothing_else(hub, repository):
    assert returns("hf://me/agents/one/a.zip") == returns(repository / "one")
    assert hub.fetched == {"one/a.zip", "one/config.yml", "one/vec_normalize.pkl"}


@pytest.mark.parametrize("name", ["one", "agent.onnx", "two/b.zip"])
def test_a_folder_or_any_file_plays_as_its_local_copy_at_a_revision(hub, repository, name):
    assert returns(f"hf://me/agents@v1/{name}") == returns(repository / name)


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("hf://me/agents/two/a.zip", "Can't tell whether .*b_vecnormalize.pkl belongs to a.zip"),
        ("hf://me/agents/agent.onx", "Did you mean 'agent.onnx'"),
        ("hf://me/nothing/a.zip", "Can't fetch hf://me/nothing/a.zip"),
        ("hf://me/agents", "write it as hf://owner/repo/file"),
    ],
)
def test_a_wrong_address_or_anothers_statistics_are_refused(hub, address, message):
    with pytest.raises(ProtoxError, match=message):
        load_policy(address, world(takes="unit"))


@pytest.mark.parametrize("outage", ["offline", "closed", "failing"])
@pytest.mark.parametrize("address", ["agents/one/a.zip", "agents@v1/one"])
def test_a_cached_agent_plays_with_its_statistics_when_the_hub_is_gone(
    hub, monkeypatch, caplog, outage, address
):
    expected = returns(f"hf://me/{address}")
    if outage == "closed":
        hub.shutdown()
        hub.server_close()
    hub.status = 503
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", outage == "offline")
    assert returns(f"hf://me/{address}") == expected
    assert "Can't reach the Hub, so the copy" in caplog.text
    for other in ("agents/agent.onnx", "agents@v2/one/a.zip"):
        with pytest.raises(ProtoxError, match=r"Can't reach the Hub, and .* isn't in its cache"):
            returns(f"hf://me/{other}")


def test_the_hubs_own_refusal_is_not_answered_from_the_cache(hub):
    returns("hf://me/agents/agent.onnx")
    hub.status = 404
    with pytest.raises(ProtoxError, match="Can't fetch"):
        returns("hf://me/agents/agent.onnx")


def test_the_missing_extra_is_named(hub, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ProtoxError, match=r"\[hub\]"):
        load_policy("hf://me/agents/agent.onnx", world())
