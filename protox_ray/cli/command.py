"""How a function becomes a command: its groups of flags are spelt out, and none may repeat."""

import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, get_args

from typer import Typer
from typer.core import TyperCommand

from protox_ray.errors import ProtoxError


@dataclass(frozen=True)
class Flags:
    """Marks a parameter that stands for several flags: the parameters of `make`, which gives it.

    Two groups may share a flag. With `required`, the first of the flags must be given.
    """

    make: Callable[..., Any]
    required: bool = False

    def parameters(self) -> list[inspect.Parameter]:
        first, *others = inspect.signature(self.make).parameters.values()
        return [first.replace(default=first.empty) if self.required else first, *others]

    def value(self, flags: dict[str, Any]) -> Any:
        return self.make(**{p.name: flags[p.name] for p in self.parameters()})


def add_command(app: Typer, function: Callable[..., None]) -> None:
    own = inspect.signature(function).parameters
    marks = ((name, mark) for name, p in own.items() for mark in get_args(p.annotation))
    groups = {name: mark for name, mark in marks if isinstance(mark, Flags)}
    spelt_out = {
        flag.name: flag.replace(kind=flag.KEYWORD_ONLY)
        for name, parameter in own.items()
        for flag in (groups[name].parameters() if name in groups else [parameter])
    }

    @wraps(function)
    def command(**flags: Any) -> None:
        function(**{n: groups[n].value(flags) if n in groups else flags[n] for n in own})

    # Typer reads both of these.
    command.__signature__ = inspect.Signature(list(spelt_out.values()))  # type: ignore[attr-defined]
    command.__annotations__ = {name: flag.annotation for name, flag in spelt_out.items()}
    app.command(cls=_Command)(command)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Left alone, a flag that is given twice would have its first value ignored."""
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for flag, times in Counter(given).items():
            if times > 1 and not (flag.multiple or getattr(flag, "is_flag", False)):
                raise ProtoxError(f"{flag.opts[0]} is given {times} times. Give it once.")
        return super().parse_args(ctx, args)
