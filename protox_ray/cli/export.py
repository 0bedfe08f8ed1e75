"""The flags of `protox export`."""

from typing import Annotated

from typer import Argument, Option

import protox_ray
from protox_ray.cli import options as o


def export(
    model: Annotated[str, Argument(metavar="MODEL", help="A tree's folder, or any tree.json.")],
    out: Annotated[str, Option(metavar="FILE", help="The file to write.")],
    format: Annotated[
        str | None,
        Option(metavar="c|onnx|js|python|sheet", help="Unset, the ending of --out tells."),
    ] = None,
    set_: o.Set = None,
) -> None:
    """Write a tree as C, ONNX, JavaScript or Python that needs nothing of ours, or a rule sheet."""
    settings = o.settings(protox_ray.export, set_)
    print(f"Saved in {protox_ray.export(model, format, out=out, **settings)}")
