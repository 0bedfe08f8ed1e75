"""Commands for a page to print, with all the flags that they need to run as printed."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from protox_ray.agents.spec import AgentSpec
from protox_ray.credentials import HIDDEN
from protox_ray.report.common.scores import Figures

# What was an object in Python, or a secret, can't be typed.
_UNTYPABLE = re.compile(rf"@[0-9a-f]{{12}}\b|__main__:| at 0x[0-9a-f]+>|{re.escape(HIDDEN)}")


def are_objects(agents: Sequence[AgentSpec]) -> bool | None:
    """For the setting `given_as_object`, which is unset if a shell could name them all."""
    return any(not isinstance(agent.source, str) for agent in agents) or None


def command_line(name: str, settings: Figures, agent: Figures, **flags: Any) -> str | None:
    """For a result's environment and one of its agents, if a shell can name them. Lists repeat."""
    own = [
        (k, v) for k, given in flags.items() for v in (given if type(given) is list else [given])
    ]
    pairs = [*_env_flags(settings["env"]), *_agent_flags(agent), *own]
    if settings.get("given_as_object") or _UNTYPABLE.search(str(pairs)):
        return None
    words = [f"--{flag}={shlex.quote(str(value))}" for flag, value in pairs]
    return " ".join(["protox", name, *words, *["--trust"] * agent["trust"]])


def _env_flags(env: Figures) -> Iterator[tuple[str, str]]:
    yield "env", env["id"]
    yield from (("env-arg", f"{key}={json.dumps(value)}") for key, value in env["args"].items())
    for wrapper in env["wrappers"]:
        yield "wrapper", json.dumps(wrapper) if wrapper["args"] else wrapper["name"]
    if seats := env.get("seats"):
        yield "seats", ",".join(seats)
    if others := env.get("others"):
        yield "others", others if isinstance(others, str) else json.dumps(others)
    for flag in ("feature-names", "action-names"):
        if names := env[flag.replace("-", "_")]:
            yield flag, json.dumps(names) if isinstance(names, dict) else ",".join(names)


def _agent_flags(agent: Figures) -> Iterator[tuple[str, str]]:
    yield "agent", agent["source"]
    for key, field in AgentSpec.model_fields.items():
        if key not in ("source", "trust") and agent.get(key, field.default) != field.default:
            yield "agent-arg", f"{key}={json.dumps(agent[key])}"
