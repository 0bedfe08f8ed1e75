"""Opening the agent behind some pictures, to ask it about them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from protox_ray.agents.spec import AgentSpec
from protox_ray.data.matching import check_actions
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.actions import Actions, Choice, Choices, Quantities
from protox_ray.envs.observations.parts import Parts, States
from protox_ray.envs.observations.stored_frames import StoredFrames, stored_frames
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError
from protox_ray.loading.agents import open_agent
from protox_ray.prototypes.tutoring.tutor import Tutor

# Under this fidelity on the demonstrations, it isn't the agent that made them.
LEAST_FIDELITY, FULL_FIDELITY = 0.5, 0.95
# A file's actions end at the highest that it shows. The agent may have up to this many more.
UNSEEN_ACTIONS = 17


def open_tutor(agent: AgentSpec, env: EnvSpec | None, parts: Parts, actions: Actions) -> Tutor:
    """With no environment, the agent is given states with these parts as they were recorded."""
    if env is not None:
        opened = open_agent(agent, env)
        check_actions(actions, opened.interface, "What is to be explained")
        return Tutor(opened, parts, plays=True)
    if all(camera.own_stack and camera.stack == agent.frame_stack for camera in parts.cameras):
        agent = agent.replace(frame_stack=1)  # the states were stacked as they were recorded
    refusals = []
    for stand_in in _stand_ins(parts, actions):
        try:
            tutor = Tutor(open_agent(agent, stand_in), parts, plays=False)
        except ProtoxError as error:
            refusals.append(str(error).replace(stand_in.id, "the stored states"))
            continue
        if tutor.obstacle:
            raise ProtoxError(f"{agent.name} can't be asked with no --env, since {tutor.obstacle}.")
        return tutor
    shown = StoredFrames(parts, choices=1).observation_space
    raise ProtoxError(f"{refusals[0]} (With no --env, an agent is given {shown!s:.300}.)")


def _stand_ins(parts: Parts, actions: Actions) -> Iterator[EnvSpec]:
    if isinstance(actions, Quantities):
        low, high = actions.bounds()
        yield stored_frames(parts, low=low.tolist(), high=high.tolist())
    elif isinstance(actions, Choices):
        least = [min(0, values[0]) for values in actions.options]
        counts = [values[-1] + 1 - low for values, low in zip(actions.options, least, strict=True)]
        yield stored_frames(parts, choices=counts, low=least)
    else:
        assert isinstance(actions, Choice)
        for more in range(UNSEEN_ACTIONS + 1):
            yield stored_frames(parts, choices=max(actions.values) + 1 + more)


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


def agents_map(model: Any, state: States, agent: Any, env: Any) -> dict[str, Any]:
    """The keys that the agent's own map adds to a prototype model's explanation of a state."""
    source = AgentSpec.parse(agent)
    spec = None if env is None else EnvSpec.parse(env)
    tutor = open_tutor(source, spec, model.parts, model.actions)
    if tutor.on_states is None:
        raise ProtoxError(f"{source.name} has no map of the state, since {tutor.obstacle}.")
    return model.attribution.explain(tutor.on_states, state, "agent_")
