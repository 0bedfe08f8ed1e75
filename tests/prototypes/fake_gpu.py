"""A stand-in for CUDA that computes on the CPU, and is as strict about where tensors are."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

GPU = torch.device("cuda", 0)
# These take their device from their first argument, and the others may be anywhere.
_FROM_FIRST = {"copy_", "__set__", "__deepcopy__", "_has_compatible_shallow_copy_type"}
# A tensor on the GPU may be indexed by one on the CPU, but not the other way round.
_INDEXING = {"__getitem__", "__setitem__"}


def on_gpu(tensor):
    """The mark is on the storage, so that views and `.data` share it."""
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def _tensors(nested):
    return [leaf for leaf in tree_leaves(nested) if isinstance(leaf, torch.Tensor)]


class FakeGpu(TorchFunctionMode):
    """`calls` counts the torch functions that ran on it."""

    calls = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if name == "_parse_to":
            return function(*args, **kwargs)
        if name in ("to", "cpu") or kwargs.get("device") is not None:
            return self._placed(function, args, kwargs)
        given = _tensors(args[:1] if name in _FROM_FIRST else (args, kwargs))
        if not any(map(on_gpu, given)):
            return function(*args, **kwargs)
        if name == "__get__" and function.__self__ is torch.Tensor.device:
            return GPU
        if name in ("numpy", "__array__"):
            raise TypeError("A tensor on the GPU can't become an array.")
        if name in _INDEXING:
            given = _tensors((args[0], args[2:]))
        if any(tensor.ndim and not on_gpu(tensor) for tensor in given):
            raise RuntimeError(f"{name} was given tensors on two devices.")
        self.calls += 1
        result = function(*args, **kwargs)
        for tensor in _tensors(result):
            tensor.untyped_storage().on_gpu = True
        return result

    def _placed(self, function, args, kwargs):
        """A function that moves a tensor, or makes one on a device."""
        targets = ["cpu"] * (function.__name__ == "cpu")

        def to_cpu(argument):
            if not isinstance(argument, str | torch.device):
                return argument
            targets.append(torch.device(argument).type)
            return "cpu"

        args, kwargs = tree_map(to_cpu, (args, kwargs))
        result = function(*args, **kwargs)
        wanted = targets[0] == "cuda" if targets else on_gpu(args[0])
        if on_gpu(result) != wanted:
            result = result.clone()
            result.untyped_storage().on_gpu = wanted
        return result
