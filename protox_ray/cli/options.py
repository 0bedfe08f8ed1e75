"""The flags that commands share, and how they become arguments of the Python functions."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from typer import Argument, Option

from protox_ray.cli.command import Flags
from protox_ray.errors import ProtoxError
from protox_ray.settings import combine, parse_assignments

_ENV, _AGENT, _DATA, _COMPUTE = "Environment", "Agent", "Demonstrations", "Where it runs"


def _pairs(flag: str, text: str, panel: str | None = None) -> Any:
    return Option(flag, metavar="KEY=VALUE", help=text, rich_help_panel=panel)


Out = Annotated[
    str | None,
    Option(metavar="DIR", help="A folder or URI. Unset, under $PROTOX_STORAGE or ~/protox-runs."),
]
Set = Annotated[list[str] | None, _pairs("--set", "Any setting; see docs/reference.md.")]
Seed = Annotated[int | None, Option(help="Decides every episode and fit. Unset, 0.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Model = Annotated[str, Argument(metavar="MODEL", help="The output folder of a tree or prototypes.")]
Step = Annotated[int, Option(help="A row of the demonstrations, in the order of `predict`.")]

Error = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=SIZE",
        help="The policy may read that feature up to SIZE off. It repeats.",
        rich_help_panel="Rules",
    ),
]

Env = Annotated[
    str | None,
    Option(
        metavar="ID", help="A Gymnasium id, module:id or module:function.", rich_help_panel=_ENV
    ),
]
EnvArg = Annotated[list[str] | None, _pairs("--env-arg", "A keyword argument for it.", _ENV)]
Wrapper = Annotated[
    list[str] | None,
    Option(
        metavar="MODULE:NAME",
        help="A wrapper; with arguments, '{name: module:Name, args: {key: value}}'.",
        rich_help_panel=_ENV,
    ),
]
Seats = Annotated[
    str | None,
    Option(
        metavar="A,B,…",
        help="In a game of several agents, the seats that the agent takes. By default, all.",
        rich_help_panel=_ENV,
    ),
]
Others = Annotated[
    str | None,
    Option(
        metavar="AGENT",
        help="Who plays the other seats: an agent, random, or '{seat: agent}'.",
        rich_help_panel=_ENV,
    ),
]
FeatureNames = Annotated[
    str | None,
    Option(
        metavar="A,B,…",
        help="Names for the numbers of an observation: in order, or as '{key: [A, B]}'.",
    ),
]
ActionNames = Annotated[str | None, Option(metavar="A,B,…", help="Names for the actions.")]

Agent = Annotated[
    str | None,
    Option(
        metavar="SOURCE",
        help="An SB3 zip or folder, RLlib checkpoint, ONNX or TorchScript file, module:name, "
        "file.py:name, hf://owner/repo/file, or one of our output folders.",
        rich_help_panel=_AGENT,
    ),
]
AgentArg = Annotated[list[str] | None, _pairs("--agent-arg", "What its files don't say.", _AGENT)]
Trust = Annotated[
    bool,
    Option(
        "--trust", help="Let its files run the code that they hold or name.", rich_help_panel=_AGENT
    ),
]
VecNormalize = Annotated[
    str | None,
    Option(
        metavar="FILE",
        help="SB3's observation statistics, or `none`. Unset, those beside the agent.",
        rich_help_panel=_AGENT,
    ),
]

Data = Annotated[
    str | None,
    Option(
        metavar="SOURCE",
        help="Our Parquet, an .npz or HDF5 file, a Minari dataset, or a CSV or Parquet table.",
        rich_help_panel=_DATA,
    ),
]
DataArg = Annotated[list[str] | None, _pairs("--data-arg", "What the files don't say.", _DATA)]

Workers = Annotated[
    int | None,
    Option(help="Unset, all the cluster's CPUs. 0 runs without Ray.", rich_help_panel=_COMPUTE),
]
Address = Annotated[
    str | None,
    Option(help="A Ray cluster to join: host:port or `auto`.", rich_help_panel=_COMPUTE),
]
Device = Annotated[
    str | None, Option(metavar="auto|cpu|cuda", help="For networks.", rich_help_panel=_COMPUTE)
]


def given(**flags: Any) -> dict[str, Any]:
    """The flags that the user gave. The others keep the defaults that their settings state."""
    return {key: value for key, value in flags.items() if value is not None}


def settings(
    function: Callable[..., Any], assignments: list[str] | None, **flags: Any
) -> dict[str, Any]:
    """The settings to call `function` with: `--set` pairs, and the flags that were given."""
    values = parse_assignments(assignments or ())
    for name, parameter in inspect.signature(function).parameters.items():
        if name in values and parameter.kind != parameter.VAR_KEYWORD:
            raise ProtoxError(f"{name!r} is an argument of the command, not a setting: see --help.")
    return combine(values, given(**flags))


def _job(
    set_: Set = None, seed: Seed = None, workers: Workers = None, address: Address = None
) -> Callable[..., dict[str, Any]]:
    return partial(settings, assignments=set_, seed=seed, workers=workers, address=address)


# `settings`, with the flags of every command that computes filled in.
Settings = Annotated[Callable[..., dict[str, Any]], Flags(_job)]
