"""Several real nodes on this machine: a head, a node of CPUs, and one that declares a GPU."""

import signal
import socket
import sys
from contextlib import chdir, suppress
from dataclasses import replace
from functools import partial
from zipfile import ZipFile

import psutil
import pytest
import ray
from ray.cluster_utils import Cluster

import protox_ray
from protox_ray import ProtoxError
from protox_ray.distributed.backend import Compute
from protox_ray.distributed.connect import connect
from protox_ray.distributed.session import on_loopback
from protox_ray.imports import LocalCode
from protox_ray.progress import ignore
from protox_ray.workers import Report
from tests.distributed.counting import experiment, unwatched
from tests.distributed.toys import (
    AGENT,
    ENV,
    TRAIN,
    TREE,
    agent_file,
    meanwhile,
    pipeline_config,
    rows,
    sets,
    wait_until,
    write_yaml,
    written_at,
)
from tests.distributed.watched import Watched

# Ray takes a minute to notice a dead node unless it is told otherwise.
ALERT = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 1000,
    "health_check_failure_threshold": 5,
}

THROUGH_CLIENT = f"""
import sys, ray, protox_ray

address, folder = sys.argv[1:]
ray.init(address)
protox_ray.record({ENV!r}, {AGENT!r}, out=folder + "/client", steps=100)
protox_ray.train({ENV!r}, out=folder + "/agent", **{TRAIN!r})
try:
    protox_ray.sweep("tree", env={ENV!r}, agent={AGENT!r}, out=folder + "/sweep")
except protox_ray.ProtoxError as error:
    print(error)
"""


@pytest.fixture(scope="module")
def head():
    """A head that offers no CPU, as in `cluster/`."""
    with on_loopback(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("ray._private.utils.write_ray_address", lambda *_: None)
        cluster = Cluster(shutdown_at_exit=False)  # or only the main thread could add a node
        try:
            cluster.add_node(num_cpus=0, include_dashboard=False, _system_config=ALERT)
            ray.init(cluster.address, log_to_driver=False)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()


@pytest.fixture
def add_node(head, tmp_path):
    """Adds a node for this test. It starts away from the user's code."""

    def add(**resources):
        with chdir(tmp_path):
            return head.add_node(**resources)

    yield add
    for node in list(head.worker_nodes):
        head.remove_node(node)
    wait_until(lambda: sum(node["Alive"] for node in ray.nodes()) == 1)


def pull_the_plug(head, node):
    """Ray's own removal kills the node's daemons alone. Its workers would go on answering until
    they noticed, which is time enough to finish a small job, and then no task would be lost.
    """
    (raylet,) = node.all_processes["raylet"]
    workers = psutil.Process(raylet.process.pid).children(recursive=True)
    head.remove_node(node, allow_graceful=False)
    for worker in workers:
        with suppress(psutil.NoSuchProcess):
            worker.kill()


def search(wanted, **compute):
    with connect(Compute(timeout=120, **compute)) as backend:
        return backend.search(wanted, unwatched)


def placements(state=None):
    groups = ray.util.placement_group_table().items()
    return {key: group for key, group in groups if state in (None, group["state"])}


@pytest.fixture
def locate():
    """A trial that scores its share of a GPU, and whose checkpoint names its node."""

    def train(*_):
        context = ray.get_runtime_context()
        share = context.get_assigned_resources().get("GPU", 0)
        yield Report({"score": share}, context.get_node_id().encode())

    return train


def test_episodes_spread_over_nodes_that_have_never_seen_the_users_code(
    add_node, log, tmp_path, monkeypatch
):
    nodes = [add_node(num_cpus=1) for _ in range(2)]
    gathered = LocalCode.gather
    monkeypatch.setattr(LocalCode, "gather", lambda: replace(gathered(), folder=tmp_path / "none"))
    with log.meanwhile(0, lambda: wait_until(lambda: len(log.held()) == 2)):
        spread = protox_ray.evaluate(log.env, AGENT, episodes=40, seed=1)
    assert {episode.node for episode in log.held()} == {node.node_id for node in nodes}
    assert spread == protox_ray.evaluate(ENV, AGENT, episodes=40, seed=1, workers=0)


@pytest.mark.slow
def test_the_pipeline_spreads_episodes_and_sends_trials_to_the_gpu(add_node, log, tmp_path):
    """The environment and the agent are in a module that only the driver can import."""
    plain, trainer = add_node(num_cpus=1), add_node(num_cpus=1, num_gpus=1)
    config, earlier = pipeline_config(tmp_path, env=log.env, agent=AGENT), placements()
    with log.meanwhile(0, lambda: wait_until(lambda: len(log.held()) == 2)):
        result = protox_ray.run(config, out=tmp_path / "run")

    assert {episode.node for episode in log.held()} == {plain.node_id, trainer.node_id}
    asked = [group["bundles"][0] for key, group in placements().items() if key not in earlier]
    assert {bundle.get("GPU") for bundle in asked} == {1}
    assert result["prototypes"]["count"] > 0
    alone = protox_ray.run(config, out=tmp_path / "alone", workers=0, prototypes=False)
    assert result["tree"] == alone["tree"]


@pytest.mark.slow
def test_the_agent_trains_on_a_worker_and_is_the_one_that_this_process_would_train(
    add_node, log, tmp_path
):
    node = add_node(num_cpus=1)
    protox_ray.train(log.env, out=tmp_path / "worker", seed=1, **TRAIN)
    protox_ray.train(ENV, out=tmp_path / "here", seed=1, workers=0, **TRAIN)
    first = log.episodes()[0]  # training's, since the agent is played only afterwards
    assert (first.node, first.seed) == (node.node_id, 1)
    with ZipFile(tmp_path / "worker/agent.zip") as one, ZipFile(tmp_path / "here/agent.zip") as two:
        assert one.read("policy.pth") == two.read("policy.pth")
    assert list((tmp_path / "worker/tensorboard/agent").glob("events.*"))


@pytest.mark.slow
def test_cuda_isnt_refused_by_the_head_but_sends_training_to_the_gpu_node(
    add_node, tmp_path, monkeypatch, caplog
):
    """The node only declares its GPU, so torch's answer there shows where the training went."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "none")
    add_node(num_cpus=1)
    trainer = add_node(num_cpus=1, num_gpus=1)
    with pytest.raises(ProtoxError, match="torch finds no GPU") as refusal:
        protox_ray.train(ENV, out=tmp_path / "out", device="cuda", **TRAIN)
    assert "local_device" not in {entry.name for entry in refusal.traceback}

    def locate(device, *_):
        return device, ray.get_runtime_context().get_node_id()

    with connect(Compute()) as backend:
        assert backend.train(locate, [], ignore, small=False) == ("cpu", trainer.node_id)
    assert "Ray counts a GPU on a worker, but torch can't use it" in caplog.text


@pytest.mark.slow
def test_through_ray_client_a_recording_is_the_same_and_a_search_is_refused(
    head, add_node, tmp_path
):
    add_node(num_cpus=1)
    with socket.create_server(("127.0.0.1", 0)) as free:
        host, port = free.getsockname()
    serve = [sys.executable, "-m", "ray.util.client.server", "--mode=legacy", f"--host={host}"]
    with Watched([*serve, f"--port={port}", f"--address={head.address}"], cwd=tmp_path) as server:
        wait_until(lambda: server.look() or port in {s.laddr.port for s in server.sockets})
        program = [sys.executable, "-c", THROUGH_CLIENT, f"ray://{host}:{port}", tmp_path]
        with Watched(program) as client:
            status, out, err = client.wait()
    assert status == 0, err
    assert "can't run through Ray Client" in out
    protox_ray.record(ENV, AGENT, out=tmp_path / "plain", steps=100, workers=0)
    assert rows(tmp_path / "client").equals(rows(tmp_path / "plain"))


@pytest.mark.slow
def test_a_gpu_node_that_scales_from_zero_is_shared_by_trials(
    add_node, locate, tmp_path, monkeypatch
):
    """The test plays the autoscaler: it adds the node once a trial is waiting for one."""
    monkeypatch.setenv("PROTOX_CLUSTER_GPUS", "1")
    add_node(num_cpus=1)
    added = []
    wanted = experiment(tmp_path, {"grid": [1, 2]}, train=locate, gpus_per_trial=0.5)
    with meanwhile(
        partial(placements, "PENDING"), lambda: added.append(add_node(num_cpus=2, num_gpus=1))
    ):
        trials = search(wanted)
    found = [(trial.history[0]["score"], trial.state().decode()) for trial in trials]
    assert found == [(0.5, added[0].node_id)] * 2


def test_workers_are_asked_for_up_to_the_clusters_ceiling(head, monkeypatch):
    monkeypatch.setenv("PROTOX_CLUSTER_CPUS", "20")
    for tasks, actors in ((100, 20), (10, 10)):
        with connect(Compute(timeout=0.1)) as backend, backend.pool() as workers:
            with pytest.raises(ProtoxError, match="No CPU of the cluster came free"):
                list(workers(abs, range(tasks)))
            assert len(workers) == actors


def test_a_gpu_that_can_never_come_is_refused(head, tmp_path):
    with pytest.raises(ProtoxError, match="the cluster has no GPU for trials"):
        search(experiment(tmp_path, {"grid": [1]}), device="cuda")


@pytest.mark.slow
def test_a_node_that_joins_gets_work_and_one_that_is_killed_loses_none(
    head, add_node, log, tmp_path, caplog
):
    nodes = [add_node(num_cpus=1)]

    def replace_the_node():
        nodes.append(add_node(num_cpus=1))
        wait_until(lambda: nodes[-1].node_id in {episode.node for episode in log.held()})
        pull_the_plug(head, nodes[-2])

    def record(name, env, **compute):
        protox_ray.record(env, AGENT, out=tmp_path / name, steps=600, noise=0.2, **compute)
        return rows(tmp_path / name)

    def fit(name, env, **compute):
        protox_ray.fit_tree(env, AGENT, out=tmp_path / name, depth=2, **TREE | compute)
        return (tmp_path / name / "tree.json").read_text()

    for make in (record, fit):
        caplog.clear()
        # The 34th episode has others waiting behind it, both in the recording and in the search.
        with log.meanwhile(len(log.episodes()) + 33, replace_the_node):
            survived = make(make.__name__, log.env)
        assert "A worker died" in caplog.text
        assert survived == make(f"calm-{make.__name__}", ENV, workers=0)


@pytest.mark.slow
def test_a_folder_that_other_nodes_cant_see_is_written_from_here(
    add_node, tmp_path, monkeypatch, caplog
):
    add_node(num_cpus=1)
    monkeypatch.setattr("protox_ray.distributed.cluster._all_see", lambda *_: False)
    # These nodes have one address, so the head goes by its other name.
    monkeypatch.setattr(ray.util, "get_node_ip_address", lambda: "__internal_head__")
    with pytest.raises(ProtoxError, match="this one offers no CPU"):
        search(experiment(tmp_path, {"grid": [1]}))
    protox_ray.record(ENV, AGENT, out=tmp_path / "out", steps=100)
    assert len(rows(tmp_path / "out")) == 100
    assert f"Not all nodes can see {tmp_path / 'out'}" in caplog.text


@pytest.mark.slow
def test_a_killed_drivers_finished_trials_are_kept_and_one_cpu_is_enough(
    head, add_node, program, protox, log, tmp_path
):
    add_node(num_cpus=1)
    space = write_yaml(tmp_path / "space.yaml", target="tree", space={"depth": {"grid": [1, 2, 3]}})
    subject = ("--env", ENV, *log.flags, "--agent", agent_file(tmp_path), *sets(**TREE))
    out = tmp_path / "out"
    command = ("sweep", space, *subject, "--address", head.address, "--out", out)
    with Watched([*program, *command]) as driver:
        kept = wait_until(lambda: driver.process.poll() or written_at(out, "tune/**/trial-*.bin"))
        log.hold(after=0)
        wait_until(lambda: log.held() or driver.process.poll() is not None)
        driver.signal(signal.SIGKILL)
        assert driver.wait()[0] == -signal.SIGKILL
    wait_until(lambda: ray.available_resources().get("CPU") == 1)
    log.release()

    ended = protox(*command)
    assert ended.status == 0, ended.err
    assert kept.items() <= written_at(out).items()
    plain = tmp_path / "plain"
    assert protox("tree", *subject, "--depth", 1, "--workers", 0, "--out", plain).status == 0
    assert (out / "tree.json").read_text() == (plain / "tree.json").read_text()
