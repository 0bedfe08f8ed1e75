"""The shape of a command that writes a folder: check the input into a plan, and carry it out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from protox_ray.runs.fingerprint import Fingerprint
from protox_ray.runs.inputs import refuse_replacing
from protox_ray.runs.stage import Stage
from protox_ray.runs.workspace import Job, Place, Workspace, claim, default_place
from protox_ray.storage import Location


@dataclass(frozen=True)
class Plan:
    """Work whose input has passed every check. Making a plan writes nothing and starts no Ray.

    Attributes:
        subject: The environment's id, or the source of the demonstrations. It names the folder.
        made_from: Everything that decides the results.
        work: Commits the results to the stage, unless that is done.
        env_id: The environment that workers will make.
        inputs: Files that it reads, and so must not replace.
        subfolders: Where else it may replace results.
    """

    subject: str
    made_from: Fingerprint
    work: Callable[[Workspace, Stage], None]
    env_id: str | None = None
    inputs: Sequence[Location] = ()
    subfolders: Sequence[str] = ()

    def run(self, workspace: Workspace, folder: Location) -> None:
        self.work(workspace, workspace.stage(folder, self.made_from))


def carry_out(command: str, plan: Plan, job: Job, out: Place | None) -> Location:
    """Run a plan in `out`, or else in a folder of its own, and give that folder."""
    root = Location.of(out) if out else default_place(command, plan.subject, plan.made_from)
    if not root.is_file():
        for folder in (root, *(root / name for name in plan.subfolders)):
            refuse_replacing(plan.inputs, folder)
    with claim(root, command, job, plan.env_id) as workspace:
        plan.run(workspace if out else replace(workspace, related=_related(root)), root)
    return root


def _related(root: Location) -> list[Location]:
    """The default folders whose names differ from this one's only in their hash."""
    stem = root.name.rpartition("-")[0]
    others = (name for name in root.parent.children() if name != root.name)
    return [root.parent / name for name in others if name.rpartition("-")[0] == stem]
