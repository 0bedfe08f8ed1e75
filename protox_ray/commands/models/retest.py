"""A finished tree, perhaps an edited one, measured against its agent."""

from dataclasses import replace
from typing import Any

from protox_ray.agents.policy import Agent
from protox_ray.agents.spec import AgentSpec
from protox_ray.commands.tree import TreeJob
from protox_ray.distributed.connect import connect
from protox_ray.envs.spec import EnvSpec, with_seats
from protox_ray.errors import ProtoxError
from protox_ray.loading.agents import open_agent
from protox_ray.runs.workspace import Job
from protox_ray.trees.distil import retest
from protox_ray.trees.measure.figures import Measured, measure
from protox_ray.trees.model.named import NamedTree
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.search.teacher import groups_of, teaching, teaching_nearest
from protox_ray.trees.settings import TreeSettings
from protox_ray.workers import one_thread

# The settings of a search that decide which episodes a tree is tested on, and how it is judged.
_OF_TESTS = {"test_episodes", "select_episodes", "samples", "epsilon", "stress_starts"}


def measure_again(named: NamedTree, env: Any, agent: Any, settings: dict[str, Any]) -> Measured:
    env = with_seats(env, settings)
    job = TreeJob.parse(settings)
    if idle := sorted(settings.keys() - Job.model_fields.keys() - _OF_TESTS):
        raise ProtoxError(f"The setting {idle[0]!r} belongs to a search, and `measure` makes none.")
    spec = EnvSpec.parse(env)
    opened = open_agent(AgentSpec.parse(agent), spec, job.in_process)
    tree, opened = _side_by_side(named, opened)
    with connect(job, spec.id) as backend:
        tested = retest(opened, tree, job.part(TreeSettings), job.seed, backend.pool)
    with one_thread():
        return measure(tested, opened)


def _side_by_side(named: NamedTree, agent: Agent) -> tuple[Tree, Agent]:
    """The tree on the environment's columns, and the environment under the tree's names."""
    interface = agent.interface
    if named.preprocessing.unviewed != interface.spec.preprocessing:
        raise ProtoxError(
            "The tree and the agent don't see the same observations. The tree needs "
            f"{named.preprocessing.unviewed}, and the agent {interface.spec.preprocessing}. "
            "Use `evaluate` on each."
        )
    tree = named.as_agent(interface.spec, "The tree", digest="").policy
    assert isinstance(tree, Tree)
    same = groups_of(named.same_actions, interface.actions)
    teacher = teaching(agent, named.view_for("The tree"), named.preprocessing.history, same)
    teacher = teaching_nearest(teacher, named.nearest, interface.bounds()[0].dtype)
    features = list(teacher.interface.features or ())
    for column, feature in zip(named.columns_in(teacher.interface), named.features, strict=True):
        features[column] = features[column].replace(name=feature.name)
    return tree, replace(teacher, interface=replace(teacher.interface, features=tuple(features)))
