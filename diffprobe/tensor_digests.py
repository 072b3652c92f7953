"""A stable name for the content of some tensors."""

import hashlib
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor


def tensor_fingerprint(tensors: Mapping[str, Any]) -> str:
    content = hashlib.sha256()
    for name, value in tensors.items():
        if isinstance(value, Tensor):
            content.update(f"{name} {tuple(value.shape)} {value.dtype}".encode())
            content.update(value.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return content.hexdigest()
