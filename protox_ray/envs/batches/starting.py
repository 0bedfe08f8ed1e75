"""Making the environments for some seeds, and starting their episodes a batch at a time."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain, groupby, islice
from typing import Any

from protox_ray.envs.batches.batch import EnvBatch
from protox_ray.envs.batches.seats import GameBatch
from protox_ray.envs.batches.singles import SingleEnvs
from protox_ray.envs.batches.vector import VectorBatch
from protox_ray.envs.closing import closing
from protox_ray.envs.interface import Interface
from protox_ray.envs.make import make_for_play
from protox_ray.envs.vector.adapter import VectorAdapter
from protox_ray.errors import ProtoxError
from protox_ray.seeds import restoring_global_generators, seed_global_generators
from protox_ray.workers import chunks

SPARE_GAMES = 100


@contextmanager
def open_batches(
    interface: Interface,
    seeds: Sequence[int],
    *,
    width: int = 1,
    render: bool = False,
    watched: bool = True,
) -> Iterator[Iterator[EnvBatch]]:
    """Batches of up to `width` of the seeds' episodes, in order. Finish one to take the next.

    The environments are new, so that nothing which this process played before can change the
    result, unless their trial has shown that it can't, or that it has to.

    Args:
        watched: Whether anything will read the observations. If not, a game may draw none.
    """
    width = 1 if interface.seating else width
    with restoring_global_generators(), ExitStack() as stack:
        lasting = interface.findings.keeps_environments or interface.copies > 1
        envs = interface.findings.environments(render) if lasting else []
        while len(envs) < (1 if interface.copies > 1 else min(width, len(seeds))):
            seed_global_generators(0)  # what it draws as it is made is the same in every copy
            envs.append(make_for_play(interface.spec, render=render, watched=watched))
            if not lasting:
                stack.enter_context(closing(envs[-1]))
        yield (start(interface, envs, group) for group in grouped(interface, seeds, width))


@contextmanager
def first_batches(
    interface: Interface, seeds: Sequence[int] = (0,)
) -> Iterator[Iterator[EnvBatch]]:
    """For a look at some first states. A game in which the agent has no turn is passed over."""
    spare = range(1, SPARE_GAMES if interface.seating else 0)
    with open_batches(interface, [*seeds, *spare]) as batches:
        played = islice(filter(len, batches), len(seeds))
        if (first := next(played, None)) is None:
            raise ProtoxError(f"The agent's seats had no turn in {SPARE_GAMES} games.")
        yield chain([first], played)


def grouped(interface: Interface, seeds: Sequence[int], size: int) -> list[Sequence[int]]:
    """The seeds in order, in groups of at most `size` that can be played together."""
    if interface.copies == 1:
        return chunks(seeds, size)
    size = min(size, interface.copies)
    if not (interface.seeds_whole_batch and interface.follows_seed):
        return chunks(seeds, size)
    runs = [list(run) for _, run in groupby(seeds, lambda seed: seed // interface.copies)]
    return [group for run in runs for group in chunks(run, size if len({*run}) == len(run) else 1)]


def start(interface: Interface, envs: Sequence[Any], seeds: Sequence[int]) -> EnvBatch:
    """One batch, in environments that are at hand."""
    if interface.copies > 1:
        assert isinstance(envs[0], VectorAdapter)
        seed_global_generators(seeds[0] - seeds[0] % interface.copies)
        return VectorBatch(interface, envs[0], seeds)
    seed_global_generators(seeds[0])
    if interface.seating:
        return GameBatch(interface, envs[0], *seeds)
    return SingleEnvs(interface, envs, seeds)
