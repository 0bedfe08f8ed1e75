"""Opening the agent behind some pictures, to ask it about them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from protox_ray.agents.spec import AgentSpec
from protox_ray.data.matching import check_actions
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.actions import Actions, Choice, Quantities
from protox_ray.envs.observations.stored_frames import stored_frames
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError
from protox_ray.loading.agents import open_agent
from protox_ray.prototypes.explain.maps import as_explained, state_map
from protox_ray.prototypes.tutoring.tutor import Tutor

# Under this fidelity on the demonstrations, it isn't the agent that made them.
LEAST_FIDELITY, FULL_FIDELITY = 0.5, 0.95
# A file's actions end at the highest that it shows. The agent may have up to this many more.
UNSEEN_ACTIONS = 17


def open_tutor(agent: AgentSpec, env: EnvSpec | None, actions: Actions) -> Tutor:
    """With no environment, the agent is taken to read the stored stacks of frames."""
    if env is not None:
        opened = open_agent(agent, env)
        check_actions(actions, opened.interface, "What is to be explained")
        return Tutor(opened, plays=True)
    refusals = []
    for stand_in in _stand_ins(actions):
        try:
            tutor = Tutor(open_agent(agent, stand_in), plays=False)
        except ProtoxError as error:
            refusals.append(str(error).replace(stand_in.id, "the stored stacks of frames"))
            continue
        if tutor.obstacle:
            raise ProtoxError(f"{agent.name} can't be asked about frames, since {tutor.obstacle}.")
        return tutor
    raise ProtoxError(f"{refusals[0]} (With no --env, an agent is given uint8 (4, 84, 84).)")


def _stand_ins(actions: Actions) -> Iterator[EnvSpec]:
    if isinstance(actions, Quantities):
        low, high = actions.bounds()
        yield stored_frames(low=low.tolist(), high=high.tolist())
    else:
        assert isinstance(actions, Choice)
        for more in range(UNSEEN_ACTIONS + 1):
            yield stored_frames(choices=max(actions.values) + 1 + more)


def check_authorship(tutor: Tutor, data: Trajectories, name: str) -> Tutor:
    """Refuse to learn from one agent and be measured against another. A small gap is a caution."""
    fidelity = tutor.fidelity_on(data)
    if fidelity is None or fidelity >= FULL_FIDELITY:
        return tutor
    found = f"Asked about the frames of {data.source}, {name} has a fidelity of {fidelity:.2f}"
    if fidelity < LEAST_FIDELITY:
        raise ProtoxError(
            f"{found} to the recorded actions. So another agent made them, or they were sampled, "
            "or it sees other pictures. Record it with `protox record`, or leave out --agent."
        )
    caution = f"{found}, not 1. The model follows the agent, and its fidelity is to the file."
    return replace(tutor, agent=replace(tutor.agent, cautions=(*tutor.agent.cautions, caution)))


def agents_map(model: Any, state: np.ndarray, agent: Any, env: Any) -> dict[str, Any]:
    """The keys that the agent's own map adds to a prototype model's explanation of a state."""
    source = AgentSpec.parse(agent)
    tutor = open_tutor(source, None if env is None else EnvSpec.parse(env), model.actions)
    if tutor.on_stacks is None:
        raise ProtoxError(f"{source.name} has no map of the frames, since {tutor.obstacle}.")
    return as_explained(
        state_map(tutor.on_stacks, model.actions, state, model.background), "agent_"
    )
