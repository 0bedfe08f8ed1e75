"""Dividing demonstrations into training, selection and test episodes."""

from dataclasses import dataclass

import numpy as np

from protox_ray.data.trajectories import Trajectories
from protox_ray.errors import ProtoxError
from protox_ray.formats import Format
from protox_ray.seeds import DataSplit

SPLIT_FORMAT = Format("protox-split", 1)
BLOCKS = 10
IN_BLOCKS = (
    f"The data marks no episodes, so it is tested in {BLOCKS} contiguous blocks. Steps near a "
    "block's edge resemble its neighbour's, so fidelity on new episodes may be lower."
)

# By position alone, so that the same episodes split alike in any format. Three episodes suffice.
_PATTERN = np.full(10, DataSplit.TRAIN, np.int8)
_PATTERN[[1, 6]], _PATTERN[2] = DataSplit.TEST, DataSplit.SELECT


def split_of(position: int) -> DataSplit:
    """The split of the episode at this position: 70% train, 10% select and 20% test."""
    return DataSplit(_PATTERN[position % len(_PATTERN)])


@dataclass(frozen=True)
class Splits:
    """The rows of each split, and the episode, or block, that each row of the data belongs to."""

    train: np.ndarray
    select: np.ndarray
    test: np.ndarray
    group: np.ndarray

    def dumps(self) -> bytes:
        """Each split as ranges of rows, the end excluded."""
        ranges = {}
        for name in ("train", "select", "test"):
            rows = getattr(self, name)
            runs = np.split(rows, np.flatnonzero(np.diff(self.group[rows])) + 1)
            ranges[name] = [[int(run[0]), int(run[-1]) + 1] for run in runs]
        return SPLIT_FORMAT.dumps(ranges)


def split_for_learning(data: Trajectories) -> Splits:
    """Split by episode, never by step; refuse data that nothing can be learnt from."""
    block = np.arange(len(data)) * BLOCKS // len(data)
    group = np.unique(data.episode if data.has_episodes else block, return_inverse=True)[1]
    split = _PATTERN[group % len(_PATTERN)] if data.split is None else data.split
    train, select, test = (np.flatnonzero(split == part) for part in DataSplit)
    if not (len(train) and len(select) and len(test)):
        raise ProtoxError(
            f"{data.source} has {group.max() + 1} episode(s), too few to split. Training, "
            "selection and test each need one of their own: record more."
        )
    if (data.action[train] == data.action[train[0]]).all():
        where = "" if (data.action == data.action[0]).all() else "the training episodes of "
        raise ProtoxError(
            f"The action is {data.action[train[0]]} throughout {where}{data.source}, "
            "so there is no choice to explain."
        )
    return Splits(train, select, test, group)
