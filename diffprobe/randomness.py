"""Random numbers as pure functions of a key, so that no state has to be saved or shared."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor


def key(*parts: int | float | str) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=7).digest())


def stream(*parts: int | float | str) -> torch.Generator:
    return torch.Generator().manual_seed(key(*parts))


def run_seed() -> int:
    """The seed given to Lightning's `seed_everything`, or 0."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0))


def reseed(device: torch.device, *parts: int | float | str) -> None:
    """Key the generator that dropout uses on `device`. Far cheaper than `torch.manual_seed`."""
    generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    generator.manual_seed(key(*parts))


@contextmanager
def keyed(*parts: int | float | str) -> Iterator[None]:
    """Key the CPU's global generator for a block, such as a layer's initialisation, then restore it."""
    with torch.random.fork_rng(devices=[]):
        reseed(torch.device("cpu"), *parts)
        yield


def sample_noise(ids: Tensor, shape: Sequence[int], *parts: int | float | str) -> Tensor:
    """Standard normal (len(ids), *shape) in which a row depends only on its id and the key."""
    base = key(*parts)
    generator = torch.Generator()
    noise = torch.empty(len(ids), *shape)
    for row, index in zip(noise, ids.tolist(), strict=True):
        row.normal_(generator=generator.manual_seed(base + index))
    return noise
