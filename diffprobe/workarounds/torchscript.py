"""SSCD is published as a TorchScript file, and torch 2.16 has no public function left that opens one."""

import torch
from torch import nn
from torch.jit._serialization import load


def load_torchscript(path: str, device: torch.device) -> nn.Module:
    return load(path, map_location=device)
