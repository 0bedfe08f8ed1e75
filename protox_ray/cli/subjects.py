"""An environment, an agent or demonstrations, from the several flags that describe each."""

from typing import Any

from protox_ray.cli.options import given
from protox_ray.errors import ProtoxError
from protox_ray.settings import parse_assignments, parse_yaml


def names(features: str | None, actions: str | None) -> dict[str, Any]:
    """Each is a list with commas. Features may also be named by key, in YAML's braces."""
    lists = given(feature_names=features, action_names=actions)
    named: dict[str, Any] = {key: list(map(str.strip, v.split(","))) for key, v in lists.items()}
    if features and features.lstrip().startswith("{"):
        named |= parse_assignments([f"feature_names={features}"])
    return named


def environment(
    env: str | None, args: list[str] | None, wrappers: list[str] | None, **named: Any
) -> dict[str, Any] | None:
    if env is None:
        _refuse_strays("--env", {"--env-arg": args, "--wrapper": wrappers})
        return None
    return named | {
        "id": env,
        "args": parse_assignments(args or ()),
        "wrappers": [parse_yaml(wrapper, "--wrapper") for wrapper in wrappers or ()],
    }


def agent(
    source: str | None, args: list[str] | None, trust: bool, vecnormalize: str | None
) -> dict[str, Any] | None:
    if source is None:
        strays = {"--agent-arg": args, "--trust": trust, "--vecnormalize": vecnormalize}
        _refuse_strays("--agent", strays)
        return None
    statistics = False if vecnormalize == "none" else vecnormalize
    flags = given(source=source, trust=trust or None, vecnormalize=statistics)
    return parse_assignments(args or ()) | flags


def data(source: str | None, args: list[str] | None, **named: Any) -> dict[str, Any] | None:
    if source is None:
        _refuse_strays("--data", {"--data-arg": args})
        return None
    return parse_assignments(args or ()) | named | {"source": source}


def _refuse_strays(needed: str, flags: dict[str, Any]) -> None:
    for flag, value in flags.items():
        if value:
            raise ProtoxError(f"{flag} goes with {needed}, which isn't given.")
