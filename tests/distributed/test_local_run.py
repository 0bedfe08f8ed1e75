"""One whole pipeline, run as a user runs it, on the cluster that it starts for itself."""

import csv
import ipaddress
import json
import re
import socketserver
import threading
from types import SimpleNamespace

import psutil
import pytest
from tensorboard import context
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams import api_pb2, backend_context, list_session_groups

from tests.distributed.toys import pipeline_config
from tests.distributed.watched import Watched


class Proxy(socketserver.ThreadingTCPServer):
    """Notes what it is asked for, and fetches nothing."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.asked = []
        self.url = f"http://127.0.0.1:{self.server_address[1]}"

    def finish_request(self, request, client_address):
        self.asked.append(request.recv(200))


@pytest.fixture(scope="module")
def run(program, tmp_path_factory):
    folder, home = tmp_path_factory.mktemp("pipeline"), tmp_path_factory.mktemp("home")
    command = [*program, "run", pipeline_config(folder), "--out", folder / "run", "--workers", 2]
    with Proxy() as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        proxies = {"http_proxy": proxy.url, "https_proxy": proxy.url, "no_proxy": ""}
        with Watched(command, HOME=str(home), **proxies) as watched:
            status, out, err = watched.wait(look=True)
            left = watched.processes()
        proxy.shutdown()
    assert status == 0, err
    seen = {"sockets": watched.sockets, "asked": proxy.asked, "left": left}
    return SimpleNamespace(folder=folder / "run", home=home, out=out, err=err, **seen)


@pytest.fixture(scope="module")
def events(run):
    """The run as `tensorboard --logdir RUN` loads it."""
    loaded = EventMultiplexer().AddRunsFromDirectory(str(run.folder))
    loaded.Reload()
    return loaded


def test_every_stage_leaves_its_results(run):
    result = json.loads((run.folder / "result.json").read_text())
    assert {"agent", "tree", "prototypes"} <= result.keys()
    assert result["tree"]["fidelity"] > 0.8
    for name in ("report.html", "tree/policy.py", "prototypes/model.safetensors"):
        assert (run.folder / name).stat().st_size
    with (run.folder / "prototypes" / "trials.csv").open() as file:
        trials = [(row["search"], row["status"]) for row in csv.DictReader(file)]
    assert trials == [("encoder", "finished")] * 2 + [("protox", "finished")] * 2


def test_no_web_request_is_made(run):
    assert run.asked == []


def test_every_socket_is_on_loopback(run):
    assert any(socket.status == psutil.CONN_LISTEN for socket in run.sockets)
    ends = {end.ip for socket in run.sockets for end in (socket.laddr, socket.raddr) if end}
    addresses = [ipaddress.ip_address(ip.removeprefix("::ffff:")) for ip in ends]
    assert [address for address in addresses if not address.is_loopback] == []


def test_no_process_is_left(run):
    assert run.left == []


def test_ray_writes_nothing_into_the_home_folder(run):
    assert [path for path in run.home.iterdir() if "ray" in path.name] == []


def test_the_terminal_shows_our_lines_and_none_of_rays(run):
    noise = re.compile(r"\(.*pid=|\d{4}-\d\d-\d\d \d\d:\d\d|\w+Warning|Traceback|\x1b|^$")
    assert [line for line in (run.out + run.err).splitlines() if noise.search(line)] == []
    assert run.out.startswith("A tree of ")


def test_tensorboard_shows_every_stage(events):
    def tags(plugin):
        found = events.PluginRunToTagToContent(plugin)
        return {f"{run.removeprefix('tensorboard/')}:{tag}" for run in found for tag in found[run]}

    terms = {
        "encoder": "reconstruction divergence quadruplet action",
        "protox": "cross_entropy separation clustering representability isometry",
    }
    losses = {
        f"{target}/trial-000{number}:loss/{term}"
        for target, names in terms.items()
        for term in names.split()
        for number in (0, 1)
    }
    assert losses | {"tree:select_return/depth_1"} <= tags("scalars")
    assert any(re.fullmatch("agent.*:rollout/ep_rew_mean", tag) for tag in tags("scalars"))
    assert {"prototypes:prototypes", "prototypes:reconstructions"} <= tags("images")


def test_hparams_lists_the_trials_of_both_searches_with_their_scores(run, events):
    provider = MultiplexerDataProvider(events, str(run.folder))
    backend, request = (
        backend_context.Context(TBContext(data_provider=provider)),
        context.RequestContext(),
    )
    everything = api_pb2.ListSessionGroupsRequest(
        allowed_statuses=[api_pb2.STATUS_SUCCESS], slice_size=100
    )
    groups = list_session_groups.Handler(request, backend, "", everything).run().session_groups
    columns = backend.experiment_from_metadata(
        request,
        "",
        True,
        backend.hparams_metadata(request, ""),
        backend.hparams_from_data_provider(request, "", None),
    )
    assert {"margin_near", "separation"} <= {column.name for column in columns.hparam_infos}
    shown = {
        (key, group.hparams[key].number_value): value.value
        for group in groups
        for key in set(group.hparams) - {"status"}
        for value in group.metric_values
        if value.name.tag == "score"
    }
    searches = json.loads((run.folder / "prototypes" / "result.json").read_text())["sweep"]
    stored = {
        setting: trial["metrics"]["score"]
        for trials in searches.values()
        for trial in trials
        for setting in trial["config"].items()
    }
    assert len(stored) == 4
    assert shown == pytest.approx(stored, rel=1e-5)
