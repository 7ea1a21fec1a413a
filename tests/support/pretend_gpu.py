"""A torch device, "pretend", that computes on the CPU and is as strict as a GPU.

Its tensors can't be mixed with the CPU's or read as numpy arrays. Importing this registers the
device for good, so do that only in a process of its own.
"""

from collections import Counter

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("pretend")
aten = torch.ops.aten
# As on a GPU, these accept a tensor from the CPU.
CROSSING = {aten.copy_, aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
calls = Counter()


class Pretend(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        with torch.inference_mode(inner.is_inference()):
            outer = cls._make_wrapper_subclass(
                cls, inner.shape, inner.stride(), dtype=inner.dtype, device="pretend:0"
            )
        outer.inner = inner
        return outer

    def __tensor_flatten__(self):
        return ["inner"], None

    @staticmethod
    def __tensor_unflatten__(parts, *_):
        return Pretend(parts["inner"])

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if (result := operation.decompose(*args, **kwargs)) is not NotImplemented:
            return result
        calls[operation.overloadpacket.__name__] += 1
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        strangers = [t for t in tensors if not isinstance(t, cls) and t.ndim]
        if strangers and operation.overloadpacket not in CROSSING:
            raise RuntimeError(f"{operation} got tensors on two devices")
        leaving = str(kwargs.get("device")) == "cpu"
        if "device" in kwargs:
            kwargs["device"] = torch.device("cpu")
        args, kwargs = tree_map(lambda x: x.inner if isinstance(x, cls) else x, (args, kwargs))
        result = operation(*args, **kwargs)
        same = {id(getattr(t, "inner", t)): t for t in tensors}

        def wrap(value):
            if not isinstance(value, torch.Tensor):
                return value
            return same[id(value)] if id(value) in same else cls(value)

        return result if leaving else tree_map(wrap, result)


@torch.library.impl("aten::empty.memory_format", "privateuseone")
def _empty(size, dtype=None, **_):
    return Pretend(torch.empty(size, dtype=dtype))


@torch.library.impl("aten::empty_strided", "privateuseone")
def _empty_strided(size, stride, dtype=None, **_):
    return Pretend(torch.empty_strided(size, stride, dtype=dtype))
