"""A message names the true cause."""

import errno

import numpy as np
import pytest
import torch

from protox_ray.errors import ProtoxError, failing_as, raised_by


def fail(error, cause=None):
    raise error from cause


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (lambda: np.empty(2**60, np.uint8), "this machine ran out of memory"),
        (lambda: torch.empty(2**60, dtype=torch.uint8), "this machine ran out of memory"),
        (lambda: fail(ValueError("no array"), MemoryError()), "this machine ran out of memory"),
        (lambda: fail(OSError(errno.EACCES, "No", "a.zip")), "permission was denied"),
        (lambda: fail(OSError(errno.ENOSPC, "No")), "the disk is full"),
    ],
)
@pytest.mark.parametrize("what", ["a.zip is damaged", "a.zip isn't whole", "a.zip doesn't fit X"])
def test_a_file_is_not_blamed_for_what_the_machine_lacks(work, cause, what):
    with pytest.raises(ProtoxError, match=rf"^a.zip: {cause} \("), failing_as(what):
        work()


def test_any_other_error_is_the_files_fault():
    with pytest.raises(ProtoxError) as raised, failing_as("a.zip is damaged"):
        fail(ValueError("bad header\nand more"))
    assert str(raised.value) == "a.zip is damaged (ValueError: bad header)"


def test_code_is_not_blamed_for_running_out_of_memory():
    assert raised_by("The agent", KeyError(1)) == "The agent raised KeyError(1)"
    assert raised_by("The agent", MemoryError()) == "This machine ran out of memory (MemoryError())"
