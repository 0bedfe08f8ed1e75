"""One training run on a worker, whose progress and files come back to the driver as it goes."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import ray
from ray import cloudpickle
from ray.exceptions import RayError, RayTaskError
from ray.util.queue import Empty, Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from protox_ray.distributed.backend import Compute, Training, local_device
from protox_ray.distributed.capacity import starved, warn_of_unusable_gpu
from protox_ray.distributed.pool import ATTEMPTS
from protox_ray.envs.portable import UserSetup
from protox_ray.errors import ProtoxError
from protox_ray.progress import Advance, log
from protox_ray.storage import Location
from protox_ray.workers import Result

REPORT_SECONDS = 1.0
# A worker with this many messages unread waits, so that checkpoints never pile up in memory.
MAX_UNREAD = 4


class _Started(NamedTuple):
    device: str


class _Advanced(NamedTuple):
    amount: float


class _Wrote(NamedTuple):
    """A file as it is now, in the folder of that number."""

    folder: int
    name: str
    content: bytes


@dataclass(frozen=True)
class RemoteTraining:
    """Trains on a worker that has `resources`. If that worker dies, another starts over."""

    compute: Compute
    resources: dict[str, float]
    setup: UserSetup

    def run(self, train: Training[Result], folders: Sequence[Path], advance: Advance) -> Result:
        for attempt in range(1, ATTEMPTS + 1):
            inbox = _Inbox(folders, advance)
            try:
                return self._attempt(train, inbox)
            except RayTaskError as error:
                raise error.cause if isinstance(error.cause, ProtoxError) else error from None
            except RayError:
                inbox.undo()
                if attempt < ATTEMPTS:
                    log.warning("The worker that was training died, so training starts over.")
        raise ProtoxError(f"Gave up training: its worker died, {ATTEMPTS} times.")

    def _attempt(self, train: Training[Result], inbox: "_Inbox") -> Result:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        queue = Queue(MAX_UNREAD, {"num_cpus": 0, "scheduling_strategy": here})
        cpus, gpus = self.resources["CPU"], self.resources.get("GPU", 0)
        task = _train.options(num_cpus=cpus, num_gpus=gpus).remote(
            self, cloudpickle.dumps(train), len(inbox.folders), queue
        )
        try:
            for message in self._messages(queue, task):
                if not isinstance(message, _Started):
                    inbox.receive(message)
                elif gpus and message.device == "cpu":
                    warn_of_unusable_gpu("a worker")
            return ray.get(task)
        finally:
            ray.cancel(task)
            queue.shutdown(force=True)

    def _messages(self, queue: Queue, task: ray.ObjectRef) -> Iterator[Any]:
        """All that the task sends. Training may take any time, but waiting for a worker may not."""
        deadline = time.monotonic() + self.compute.timeout
        while not (ray.wait([task], timeout=0)[0] and queue.empty()):
            if time.monotonic() > deadline:
                raise starved(self.resources, self.compute.timeout)
            with suppress(Empty):
                yield queue.get(timeout=0.5)
                deadline = float("inf")


class _Inbox:
    """The driver's end: it moves the progress bar, and writes each file into its folder."""

    def __init__(self, folders: Sequence[Path], advance: Advance) -> None:
        self.folders, self._advance = folders, advance
        self._advanced = 0.0
        self._written: set[Location] = set()

    def receive(self, message: _Advanced | _Wrote) -> None:
        if isinstance(message, _Advanced):
            self._advanced += message.amount
            self._advance(message.amount)
        else:
            file = Location.of(self.folders[message.folder]) / message.name
            file.write(message.content)
            self._written.add(file)

    def undo(self) -> None:
        self._advance(-self._advanced)
        for file in self._written:
            file.delete()


class _Outbox:
    """The worker's end: now and then it sends the progress made and the files that changed."""

    def __init__(self, queue: Queue, folders: Sequence[Path]) -> None:
        self._queue, self._folders = queue, folders
        self._unsent, self._sent_at = 0.0, time.monotonic()
        self._versions: dict[Path, tuple[int, int]] = {}

    def advance(self, amount: float) -> None:
        self._unsent += amount
        if time.monotonic() - self._sent_at > REPORT_SECONDS:
            self.send()

    def send(self) -> None:
        self._queue.put(_Advanced(self._unsent))
        for number, folder in enumerate(self._folders):
            for file in filter(Path.is_file, folder.rglob("*")):
                status = file.stat()
                if self._versions.get(file) != (version := (status.st_mtime_ns, status.st_size)):
                    self._versions[file], name = version, file.relative_to(folder).as_posix()
                    self._queue.put(_Wrote(number, name, file.read_bytes()))
        self._unsent, self._sent_at = 0.0, time.monotonic()


# A process serves one run, and then gives the GPU's memory back by ending.
@ray.remote(max_retries=0, max_calls=1)
def _train(run: RemoteTraining, train: bytes, count: int, queue: Queue) -> Any:
    """`train` comes pickled, since it can be unpickled only once the user's code is installed."""
    import torch

    torch.set_num_threads(int(run.resources["CPU"]))
    device = local_device(run.compute) if "GPU" in run.resources else "cpu"
    queue.put(_Started(device))
    run.setup.install()
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(tempfile.mkdtemp(dir=scratch)) for _ in range(count)]
        outbox = _Outbox(queue, folders)
        result = cloudpickle.loads(train)(device, folders, outbox.advance)
        outbox.send()
    return result
