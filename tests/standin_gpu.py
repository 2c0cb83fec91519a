"""A stand-in GPU: CPU storages tagged as "cuda:0", under CUDA's rules for mixing devices.

It cannot see CUDA's numerics, streams, pinned memory or dynamic VRAM, so it is no run on a GPU.
"""

import weakref

import torch
import torch.utils.checkpoint
from torch.overrides import TorchFunctionMode, redispatch_function

from tests.helpers import tensors_in

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
READS = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__"}
READS |= {"allclose", "equal", "nonzero"}
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "expand_as", "view_as"}
ON_DEVICE = {"device": GPU, "is_cuda": True, "is_cpu": False}


class StandIn(TorchFunctionMode):
    """`syncs` counts waits for the device: reads of a value, and blocking copies either way."""

    def __init__(self):
        super().__init__()
        self.syncs, self.live = 0, {}

    def holds(self, tensor):
        return id(tensor.untyped_storage()) in self.live

    def install(self, patch, vram=8 * 2**30):
        """Have the host load models here. Build them afterwards."""
        import comfy.model_management as host

        def free(dev=None, torch_free_too=False):
            size = 2**34 if dev == CPU else max(vram - sum(self.live.values()), 1)
            return (size, 0) if torch_free_too else size

        real = torch._C.Generator
        generator = type("Generator", (real,), {"__new__": lambda _, device=None: real()})
        same_kind = {"default": lambda t: {"shape": t.shape, "dtype": t.dtype}}
        patch(host, "get_torch_device", lambda: GPU)
        patch(host, "get_free_memory", free)
        patch(host, "vram_state", host.VRAMState.NORMAL_VRAM)
        patch(host, "current_loaded_models", [])
        patch(torch.cuda, "current_device", lambda: 0)
        patch(torch.cuda, "synchronize", lambda *_: None)
        patch(torch, "Generator", generator)
        # A checkpoint's hooks see through the tag, and would find the device changed.
        patch(torch.utils.checkpoint, "_allowed_determinism_checks_to_fns", same_kind)

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.__name__
        if name == "__get__":
            attribute = func.__self__.__name__
            moved = attribute in ON_DEVICE and self.holds(args[0])
            return ON_DEVICE[attribute] if moved else func(*args)
        if func is torch.autograd.grad:  # stay on while checkpoints recompute
            with self:
                return self._tag(redispatch_function(func, types, args, kwargs))
        if name == "_parse_to":
            return func(*args, **kwargs)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._move(args[0], args[1:] if name in ("to", "type_as") else (name,), kwargs)
        if kwargs.get("device") is not None:
            return self._create(func, args, kwargs)
        return self._compute(func, args, kwargs)

    def _move(self, tensor, target, kwargs):
        copy = kwargs.pop("copy", False)
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*target, **kwargs)
        if target and torch.is_tensor(target[0]):
            up = self.holds(target[0])
        else:
            up = device.type == "cuda" if device else self.holds(tensor)
        crosses = up != self.holds(tensor)
        self.syncs += crosses and not non_blocking
        result = tensor.to(dtype or tensor.dtype, copy=copy or crosses)
        return self._tag(result) if up else result

    def _create(self, func, args, kwargs):
        result = func(*args, **kwargs | {"device": CPU})
        if torch.device(kwargs["device"]).type != "cuda":
            return result
        if func.__name__ in ("tensor", "as_tensor"):
            self.syncs += 1
            result = result.clone()
        return self._tag(result)

    def _compute(self, func, args, kwargs):
        name, tensors = (
            func.__name__,
            tensors_in([*args, *kwargs.values()]),
        )
        if not any(map(self.holds, tensors)):
            return func(*args, **kwargs)
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        written = args[0] if name.endswith("_") and not name.startswith("_") else None
        strays = any(not self.holds(t) and (t.ndim or t is written) for t in tensors)
        indexing = name in ("__getitem__", "__setitem__") and self.holds(args[0])
        if strays and name not in MAY_MIX and not indexing:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
        if name == "copy_" and self.holds(args[0]) != self.holds(args[1]):
            self.syncs += not kwargs.get("non_blocking")
        self.syncs += name in READS
        result = func(*args, **kwargs)
        return result if name in MAY_MIX else self._tag(result)

    def _tag(self, result):
        for tensor in tensors_in(result):
            if not self.holds(tensor):
                storage = tensor.untyped_storage()
                self.live[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self.live.pop, id(storage))
        return result
