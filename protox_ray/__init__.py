"""Explain trained reinforcement-learning agents with oblique decision trees and prototypes.

The names in `__all__` are the whole Python API. Each is imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from protox_ray.errors import ProtoxError

if TYPE_CHECKING:
    from protox_ray.commands.audit import audit
    from protox_ray.commands.compare import compare
    from protox_ray.commands.evaluate import evaluate
    from protox_ray.commands.explain import explain
    from protox_ray.commands.export import export
    from protox_ray.commands.load_tree import load_tree
    from protox_ray.commands.predict import predict
    from protox_ray.commands.prototypes import fit_prototypes
    from protox_ray.commands.record import record
    from protox_ray.commands.report import draw_report
    from protox_ray.commands.run import run
    from protox_ray.commands.sweep import sweep
    from protox_ray.commands.train import train
    from protox_ray.commands.tree import fit_tree
    from protox_ray.loading.public import load_policy, load_trajectories
    from protox_ray.trees.estimators import ObliqueTreeClassifier, ObliqueTreeRegressor

__all__ = [
    "ObliqueTreeClassifier",
    "ObliqueTreeRegressor",
    "ProtoxError",
    "audit",
    "compare",
    "draw_report",
    "evaluate",
    "explain",
    "export",
    "fit_prototypes",
    "fit_tree",
    "load_policy",
    "load_trajectories",
    "load_tree",
    "predict",
    "record",
    "run",
    "sweep",
    "train",
]

_HOMES = {
    "ObliqueTreeClassifier": "trees.estimators",
    "ObliqueTreeRegressor": "trees.estimators",
    "audit": "commands.audit",
    "compare": "commands.compare",
    "draw_report": "commands.report",
    "evaluate": "commands.evaluate",
    "explain": "commands.explain",
    "export": "commands.export",
    "fit_prototypes": "commands.prototypes",
    "fit_tree": "commands.tree",
    "load_policy": "loading.public",
    "load_trajectories": "loading.public",
    "load_tree": "commands.load_tree",
    "predict": "commands.predict",
    "record": "commands.record",
    "run": "commands.run",
    "sweep": "commands.sweep",
    "train": "commands.train",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
