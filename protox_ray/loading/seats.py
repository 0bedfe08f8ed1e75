"""Opening an agent in its seats of a game, and whoever plays the others."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from protox_ray.agents.functions import FunctionPolicy
from protox_ray.agents.policy import Agent
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.closing import closing
from protox_ray.envs.make import make_game
from protox_ray.envs.spec import EnvSpec
from protox_ray.envs.teams.seating import RANDOM, alike_seats, chosen_seats
from protox_ray.errors import ProtoxError
from protox_ray.rollouts.seats import Other
from protox_ray.rollouts.views import view_remembers

Opener = Callable[[AgentSpec, EnvSpec], Agent]


def with_others(agent: Agent, source: AgentSpec, open_alone: Opener) -> Agent:
    """Load who plays the rest of its game. Unless the user says, that is the agent itself."""
    spec, seating = agent.interface.spec, agent.interface.seating
    assert seating is not None
    rest = [seat for seat in seating.keys if seat not in seating.seats]
    if rest and seating.is_open and spec.others != RANDOM:
        raise ProtoxError(
            f"{spec.id} has no possible_agents, so there is no telling which seats --others would "
            "play. Give it that list."
        )
    for player, seats in _assigned(spec, source, rest):
        _seat(agent, player, seats, open_alone)
    _say_if_by_default(agent, spec, rest)
    _refuse_shared_memory(agent)
    return agent


def in_unlike_seats(source: AgentSpec, env: EnvSpec, open_agent: Opener) -> Agent:
    """For returns alone, where the agent's seats may have different spaces."""
    with closing(game := make_game(env)):
        own = chosen_seats(game, env.seats, env.id)
        first = alike_seats(game, own)[0]
        rest = [seat for seat in game.keys if seat not in own]
    partners = [seat for seat in own if seat not in first]
    players = [(source, partners), *_assigned(env, source, rest)]
    others = {seat: player for player, seats in players for seat in seats}
    agent = open_agent(source, env.replace(seats=first, others=others))
    assert agent.interface.seating is not None
    agent.interface.seating.partners.update(partners)
    _say_if_by_default(agent, env, rest)
    return agent


def _say_if_by_default(agent: Agent, spec: EnvSpec, rest: Sequence[str]) -> None:
    if rest and spec.others is None:
        agent.interface.findings.caution(
            f"There was no --others, so the given agent also played {', '.join(rest):.200}."
        )


def _assigned(
    spec: EnvSpec, agent: AgentSpec, rest: Sequence[str]
) -> list[tuple[Any, Sequence[str]]]:
    """Each player with its seats. `others` is one for them all, or a mapping by seat."""
    if spec.others is not None and not rest:
        raise ProtoxError("The agent has every seat, which leaves none for --others. Give --seats.")
    others = agent if spec.others is None else spec.others
    if not isinstance(others, Mapping) or "source" in others:
        return [(others, rest)] if rest else []
    if set(map(str, others)) != set(rest):
        raise ProtoxError(
            f"--others names the seats {', '.join(map(str, others)):.200}, and those that are left "
            f"are {', '.join(rest):.200}. Name each of them, or give one agent for them all."
        )
    groups: dict[int, tuple[Any, list[str]]] = {}
    for seat, player in others.items():
        groups.setdefault(id(player), (player, []))[1].append(str(seat))
    return list(groups.values())


def _seat(agent: Agent, player: Any, seats: Sequence[str], open_alone: Opener) -> None:
    spec, seating = agent.interface.spec, agent.interface.seating
    assert seating is not None
    if isinstance(player, str) and player == RANDOM:
        return
    source = AgentSpec.parse(player)
    plain = EnvSpec(id=spec.id, args=spec.args, wrappers=spec.wrappers)
    with closing(make_game(plain)) as game:
        groups = alike_seats(game, seats)
    for group in groups:
        try:
            other = open_alone(source, plain.replace(seats=group))
        except ProtoxError as error:
            remedy = " Say who plays there with --others." * (spec.others is None)
            raise ProtoxError(f"In the seat {group[0]}: {error}{remedy}") from error
        seating.others.update(dict.fromkeys(group, Other(other, source)))


def _refuse_shared_memory(agent: Agent) -> None:
    """Each seat gets a copy of an object with a memory, but a function or a view has only one."""
    seating = agent.interface.seating
    assert seating is not None
    others = [other.agent for other in seating.others.values() if isinstance(other, Other)]
    memories = Counter(
        memory for seated in [agent] * len(seating.seats) + others for memory in _memories(seated)
    )
    if max(memories.values(), default=0) > 1:
        raise ProtoxError(
            "A function with a reset() has one memory, which several seats would share. For an "
            "agent, give an object with a reset() method: each seat then gets its own copy."
        )


def _memories(agent: Agent) -> list[Any]:
    policy, view = agent.policy, agent.interface.spec.preprocessing.view
    is_shared = isinstance(policy, FunctionPolicy) and policy.reset and not policy.can_be_copied
    memories = [policy.reset] if is_shared else []  # type: ignore[attr-defined]
    return memories + [view] * view_remembers(agent.interface)
