"""`protox diagnose`: its flags."""

from typing import Annotated, Any

from typer import Option

import protox_ray
from protox_ray.cli import options as o
from protox_ray.cli import subjects, summary
from protox_ray.errors import ProtoxError

_HOME = "Home"


def diagnose(
    *,
    env: subjects.Env,
    agent: subjects.Agent,
    home: Annotated[
        str | None,
        Option(
            metavar="THERE",
            help="The environment in which the agent works, or a recording made there.",
            rich_help_panel=_HOME,
        ),
    ] = None,
    home_arg: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="As --env-arg, or --data-arg.", rich_help_panel=_HOME),
    ] = None,
    home_wrapper: Annotated[
        list[str] | None,
        Option(metavar="MODULE:NAME", help="As --wrapper.", rich_help_panel=_HOME),
    ] = None,
    out: o.Out = None,
    max_env_steps: Annotated[
        int | None, Option(help="A limit on steps in all. Unset, 100,000, or 200 whole episodes.")
    ] = None,
    names: subjects.Names,
    settings: o.Settings,
) -> None:
    """Find why an agent that works there fails here, and write an adapter that undoes it."""
    chosen = settings(protox_ray.diagnose, max_env_steps=max_env_steps)
    there = _home(home, home_arg, home_wrapper)
    summary.show(
        protox_ray.diagnose(subjects.named(env, names), agent, home=there, out=out, **chosen)
    )


def _home(home: str | None, arguments: list[str] | None, wrappers: list[str] | None) -> Any:
    from protox_ray.loading.moved import names_recording

    if home is None and (arguments or wrappers):
        raise ProtoxError("--home-arg and --home-wrapper go with --home, which isn't given.")
    if home is None or not names_recording(home):
        return subjects.environment(home, arguments, wrappers)
    if wrappers:
        raise ProtoxError(f"{home} is a recording, so leave out --home-wrapper.")
    return subjects.data(home, arguments)
