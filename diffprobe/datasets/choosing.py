"""The samples that choose a level, a layer or a checkpoint. Neither the denoiser nor the probe has seen them.

A denoiser's features are better on the images that it was trained on, most of all at high noise. So held-out
training images would choose too much noise, and would reward memorization.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from diffprobe.datasets.probe_samples import ProbeSamples
from diffprobe.datasets.splits import Split
from diffprobe.datasets.subsets import stratified_rows

_MOST_SAMPLES = 2000
_FEWEST_SAMPLES = 4


@dataclass(frozen=True)
class Aside:
    """Some samples to score a probe on, besides the test split.

    Attributes:
        split: The samples.
        in_train: (N,): the probe's training samples that are among them or copy one. That probe must leave them out.
    """

    split: Split
    in_train: Tensor


@dataclass(frozen=True)
class Choosers:
    """Either samples `aside`, or those `in_test` (M,), which the value reported for the choice then leaves out.

    `source` says which, for the results' `chosen_on` column.
    """

    source: str
    aside: Aside | None = None
    in_test: Tensor | None = None


def find_choosers(samples: ProbeSamples, seen: Split | None) -> Choosers | None:
    """`seen` is the part of the training split that the model was trained on, if that is known for sure.

    None if there are too few samples to choose with.
    """
    data = samples.data
    test_part = _size_of_part(samples.test)
    if data.validation is not None and len(data.validation) >= _FEWEST_SAMPLES:
        known = data.validation.take(samples.labels_of(data.validation) >= 0) if data.classes else data.validation
        validation = data.limited(known, min(len(known), samples.test_limit), "test_size")
        return Choosers("validation", Aside(validation, torch.zeros(len(samples.train), dtype=torch.bool)))
    if seen is not None:
        unused = set_aside(samples, data.train.take(~torch.isin(data.train.groups, seen.groups)))
        if len(unused.split) >= max(test_part, _FEWEST_SAMPLES):
            return Choosers("unused training", unused)
    if test_part < _FEWEST_SAMPLES:
        return None
    return part_of_test(samples.test)


def part_of_test(test: Split) -> Choosers:
    """A fixed third of the test split."""
    in_test = torch.zeros(len(test), dtype=torch.bool)
    in_test[stratified_rows(test.targets, _size_of_part(test))] = True
    return Choosers("test part", in_test=in_test)


def _size_of_part(test: Split) -> int:
    return min(len(test) // 3, _MOST_SAMPLES)


def set_aside(samples: ProbeSamples, candidates: Split) -> Aside:
    """Up to as many of some training samples as there are test samples.

    Those that the probe does not use come first. Of its own it gives up a fifth at most, and none under `shots`.
    """
    wanted = min(max(len(samples.test), _FEWEST_SAMPLES), _MOST_SAMPLES)
    candidates = candidates.take(candidates.is_first_copy())
    if samples.data.classes:
        candidates = candidates.take(candidates.targets >= 0)
    is_used = torch.isin(candidates.groups, samples.train.groups)
    free = _some(candidates, ~is_used, wanted)
    spared = 0 if samples.shots else len(samples.train) // 5
    rows = torch.cat([free, _some(candidates, is_used, min(wanted - len(free), spared))])
    split = candidates.take(rows.sort().values)
    return Aside(split, torch.isin(samples.train.groups, split.groups))


def _some(split: Split, is_allowed: Tensor, size: int) -> Tensor:
    rows = is_allowed.nonzero()[:, 0]
    return rows[stratified_rows(split.targets[rows], size)]
