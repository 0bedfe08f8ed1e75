"""An environment, an agent or demonstrations, from the several flags that describe each."""

from typing import Annotated, Any

from protox_ray.cli import options as o
from protox_ray.cli.command import Flags
from protox_ray.errors import ProtoxError
from protox_ray.settings import combine, parse_assignments, parse_yaml

Subject = dict[str, Any] | None


def environment(
    env: o.Env = None,
    env_arg: o.EnvArg = None,
    wrapper: o.Wrapper = None,
    seats: o.Seats = None,
    others: o.Others = None,
) -> Subject:
    if env is None:
        strays = {"--env-arg": env_arg, "--wrapper": wrapper, "--seats": seats, "--others": others}
        _refuse_strays("--env", strays)
        return None
    wrappers = [parse_yaml(each, "--wrapper") for each in wrapper or ()]
    players = parse_yaml(others, "--others") if others and others.startswith("{") else others
    seating = o.given(seats=seats, others=players)
    return {"id": env, "args": parse_assignments(env_arg or ()), "wrappers": wrappers} | seating


def agent(
    agent: o.Agent = None,
    agent_arg: o.AgentArg = None,
    trust: o.Trust = False,
    vecnormalize: o.VecNormalize = None,
) -> Subject:
    if agent is None:
        strays = {"--agent-arg": agent_arg, "--trust": trust, "--vecnormalize": vecnormalize}
        _refuse_strays("--agent", strays)
        return None
    statistics = False if vecnormalize == "none" else vecnormalize
    flags = o.given(source=agent, trust=trust or None, vecnormalize=statistics)
    return combine(parse_assignments(agent_arg or ()), flags)


def second_agent(flag: str, source: str | None, args: o.AgentArg, trust: bool) -> Subject:
    """The policy that a command compares its agent with."""
    if source is None:
        _refuse_strays(flag, {f"{flag}-arg": args})
        return None
    return agent(source, args, trust)


def data(data: o.Data = None, data_arg: o.DataArg = None) -> Subject:
    if data is None:
        _refuse_strays("--data", {"--data-arg": data_arg})
        return None
    return combine(parse_assignments(data_arg or ()), {"source": data})


def names(
    feature_names: o.FeatureNames = None, action_names: o.ActionNames = None
) -> dict[str, Any]:
    """Each is a list with commas. Features may also be named by key, in YAML's braces."""
    lists = o.given(feature_names=feature_names, action_names=action_names)
    named: dict[str, Any] = {key: list(map(str.strip, v.split(","))) for key, v in lists.items()}
    if feature_names and feature_names.lstrip().startswith("{"):
        named |= parse_assignments([f"feature_names={feature_names}"])
    return named


def named(subject: Subject, names: Subject) -> Subject:
    return subject and combine(subject, names or {})


def _refuse_strays(needed: str, flags: dict[str, Any]) -> None:
    for flag, value in flags.items():
        if value:
            raise ProtoxError(f"{flag} goes with {needed}, which isn't given.")


Env = Annotated[Subject, Flags(environment, required=True)]
Agent = Annotated[Subject, Flags(agent, required=True)]
Data = Annotated[Subject, Flags(data, required=True)]
OptionalEnv = Annotated[Subject, Flags(environment)]
OptionalAgent = Annotated[Subject, Flags(agent)]
OptionalData = Annotated[Subject, Flags(data)]
Names = Annotated[Subject, Flags(names)]
