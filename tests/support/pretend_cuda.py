"""A CUDA card made of CPU memory. It computes the true values, and fails where a real card would.

A tensor is on the card if its storage carries a tag. Speed, layouts and memory are those of the CPU.
"""

import traceback
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

CARD = torch.device("cuda", 0)
GIGABYTE = 10**9

_PLACES = {Tensor.device.__get__: CARD, Tensor.is_cuda.__get__: True, Tensor.is_cpu.__get__: False}
_READS = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "__format__", "__contains__", "equal"}
_SIZED_BY_VALUES = {"nonzero", "unique", "masked_select", "bincount", "unique_consecutive"}
_TAKE_BOTH = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "view_as", "expand_as", "reshape_as"}


def _tensors(value):
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)


def _has(tensor, tag):
    return getattr(tensor.untyped_storage(), tag, False)


def _on_card(tensor):
    return _has(tensor, "on_card")


def _tagged(result, tag="on_card"):
    for tensor in _tensors(result):
        setattr(tensor.untyped_storage(), tag, True)
    return result


def _is_card(device):
    return device is not None and torch.device(device).type == "cuda"


class PretendCuda(TorchFunctionMode):
    """`waits` has the call stack of each operation for which the host would have waited for the card."""

    def __init__(self):
        super().__init__()
        self.memory = 24 * GIGABYTE
        self.waits = []
        self.operations = 0

    def waits_in(self, *functions, except_in=()):
        """The place of each wait that came while one of these functions ran."""
        places = []
        for stack in self.waits:
            names = {frame.name for frame in stack}
            if names & set(functions) and not names & set(except_in):
                frame = next(frame for frame in stack if frame.filename != __file__ and "/torch/" not in frame.filename)
                places.append(f"{frame.filename}:{frame.lineno}")
        return places

    def _wait(self):
        self.waits.append(traceback.StackSummary.extract(traceback.walk_stack(None), lookup_lines=False))

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = func.__name__
        if name == "__get__":
            return self._attribute(func, args[0])
        if name in ("to", "cuda", "cpu", "type_as"):
            return self._moved(name, args[0], args[1:], kwargs)
        if name == "pin_memory":
            return _tagged(args[0].clone(), "pinned")
        if name == "__deepcopy__":
            return _tagged(func(*args)) if _on_card(args[0]) else func(*args)
        if name == "_parse_to":
            return func(*args, **kwargs)
        if kwargs.get("device") is not None:
            return self._made(func, args, kwargs)
        inputs = list(_tensors([args, kwargs]))
        if not any(map(_on_card, inputs)):
            return func(*args, **kwargs)
        self._check(name, args, kwargs, inputs)
        self.operations += 1
        result = func(*args, **kwargs)
        return result if name in _TAKE_BOTH else _tagged(result)

    def _attribute(self, getter, tensor):
        if not _on_card(tensor):
            return getter(tensor)
        return _PLACES[getter] if getter in _PLACES else _tagged(getter(tensor))

    def _moved(self, name, tensor, args, kwargs):
        if name in ("cuda", "cpu"):
            args, kwargs = [name], {}
        if args and isinstance(args[0], Tensor):
            args = [CARD if _on_card(args[0]) else args[0].device, args[0].dtype, *args[1:]]
        copies = kwargs.pop("copy", False)
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
        to_card = _on_card(tensor) if device is None else _is_card(device)
        crosses = to_card != _on_card(tensor)
        if crosses and not (non_blocking and _has(tensor, "pinned")):
            self._wait()
        layout = layout or torch.preserve_format
        result = tensor.to("cpu" if to_card else device, dtype, copy=copies or crosses, memory_format=layout)
        return _tagged(result) if to_card else result

    def _made(self, func, args, kwargs):
        if func.__name__ == "as_tensor" and isinstance(args[0], Tensor):
            return self._moved("to", args[0], (), {"device": kwargs["device"], "dtype": kwargs.get("dtype")})
        if not _is_card(kwargs["device"]):
            return func(*args, **kwargs)
        self._check_generator(kwargs)
        result = func(*args, **kwargs | {"device": "cpu"})
        if func.__name__ in ("tensor", "as_tensor"):
            self._wait()
            result = result.clone()
        return _tagged(result)

    def _check(self, name, args, kwargs, inputs):
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu()")
        self._check_generator(kwargs)
        is_mixed = any(not _on_card(tensor) and tensor.ndim for tensor in inputs)
        if name in ("__getitem__", "__setitem__"):
            self._check_index(args[0], list(_tensors(args[1])), list(_tensors(args[2:])))
        elif is_mixed and name not in _TAKE_BOTH:
            raise RuntimeError(f"Expected all tensors to be on the same device, but {name} got cuda:0 and cpu")
        is_copy = name in ("copy_", "__getitem__", "__setitem__") and is_mixed
        if is_copy or name in _READS | _SIZED_BY_VALUES or name == "new_tensor":
            self._wait()

    def _check_index(self, tensor, indices, values):
        if not _on_card(tensor) and any(_on_card(index) and index.ndim for index in indices):
            raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor (cpu)")
        if indices and any(_on_card(value) != _on_card(tensor) and value.ndim for value in values):
            raise RuntimeError("Expected all tensors to be on the same device, but index_put_ got cuda:0 and cpu")
        if any(_on_card(index) and (index.dtype == torch.bool or not index.ndim) for index in indices):
            self._wait()

    def _check_generator(self, kwargs):
        if kwargs.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")


def plug_in(monkeypatch, card):
    """Makes torch.cuda describe the card."""

    def properties(device=None):
        return SimpleNamespace(name="Pretend card", total_memory=card.memory, major=8, minor=6)

    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": "Pretend card",
        "get_device_capability": (8, 6),
        "get_arch_list": ["sm_75", "sm_86"],
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "memory_reserved": 0,
        "memory_allocated": 0,
        "get_rng_state_all": [],
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *args, answer=answer, **kwargs: answer)
    for name in ("set_device", "synchronize", "empty_cache", "set_rng_state_all", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, lambda *args, **kwargs: None)
    monkeypatch.setattr(torch.accelerator, "current_stream", lambda: SimpleNamespace(is_capturing=lambda: False))
    monkeypatch.setattr(torch.cuda, "get_device_properties", properties)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device=None: (card.memory, card.memory))
    monkeypatch.setattr(torch.cuda, "default_generators", (torch.default_generator,))


def bridge_native_code(monkeypatch):
    """Autocast and the grouping of tensors by device are in C++, where the tensors are still on the CPU."""

    def group_by_device(lists, with_indices):
        groups = group(lists, with_indices)
        return {(lists[0][0].device, dtype): members for (_, dtype), members in groups.items()}

    group = torch._C._group_tensors_by_device_and_dtype
    monkeypatch.setattr(torch._C, "_group_tensors_by_device_and_dtype", group_by_device)
    start = torch.autocast.__init__
    monkeypatch.setattr(
        torch.autocast, "__init__", lambda self, device_type, *args, **kwargs: start(self, "cpu", *args, **kwargs)
    )
