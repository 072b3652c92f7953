"""From what a reader found to splits that share no sample."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from diffprobe.datasets.copies import find_originals
from diffprobe.datasets.splits import DataSplits, Split
from diffprobe.datasets.subsets import held_out
from diffprobe.errors import InputError

_MOST_COPIES_TO_LEAVE_OUT = 0.1
_MOST_COPIES_IN_A_GIVEN_SPLIT = 0.5


def assembled(
    name: str,
    found: Mapping[str, Split],
    classes: Sequence[str],
    left_out: Sequence[str] = (),
    keep_copies: bool = False,
) -> DataSplits:
    """`found` has a `train` split, and perhaps `validation` and `test`. A label of -1 is no label.

    Without a test split, the validation split is the test split, or else a fifth of each class. Unlabelled samples
    of the training split are kept for the denoiser. With `keep_copies`, equal samples count as different ones.
    """
    notes = list(left_out)
    splits = dict(found)
    for role, split in splits.items():
        if split.shape != found["train"].shape:
            raise InputError(
                f"{name} has training samples of shape {found['train'].shape} but {role} samples of {split.shape}"
            )
    if classes:
        splits = _labelled(name, splits, notes)
    if "test" not in splits and "validation" in splits:
        splits["test"] = replace(splits.pop("validation"), role="test")
    is_automatic = "test" not in splits and bool(classes)
    splits = _with_originals(splits, keep_copies)
    if is_automatic:
        splits["train"], splits["test"] = hold_out_test(splits["train"])
    train = splits["train"]
    test, validation = _without_copies(name, splits, notes)
    _require_training_samples(name, train, test, classes)
    return DataSplits(
        name,
        train,
        test,
        seen=_with_unlabelled(train),
        classes=classes,
        validation=validation,
        has_automatic_test=is_automatic,
        keeps_copies=keep_copies,
        left_out=notes,
    )


def assembled_with_masks(
    name: str, found: Mapping[str, Split], mask_classes: Sequence[str], left_out: Sequence[str], keep_copies: bool
) -> DataSplits:
    """For images whose only labels are masks. In `found`, a label of 0 says that an image has one, and -1 that not."""
    data = assembled(name, found, ["with a mask"], left_out, keep_copies)
    unlabelled = data.with_storage(lambda labels: torch.full_like(labels, -1), "labels")
    note = "it has masks, which serve the metric segmentation_miou"
    return replace(unlabelled, classes=(), label_note=note, mask_classes=mask_classes)


def apart_from(training: DataSplits, data: DataSplits) -> DataSplits:
    """The data without those test and validation samples that a denoiser has seen among its `training` data."""
    tested = [split for split in (data.test, data.validation) if split is not None]
    if data.keeps_copies or training.keeps_copies or training.seen.shape != data.test.shape or not len(data.test):
        return data
    splits = [replace(split, labels=torch.zeros_like(split.labels)) for split in (training.seen, *tested)]
    _, in_test, *in_validation = (find_originals(*splits) < len(training.seen)).split([len(each) for each in splits])
    if in_test.sum() > _MOST_COPIES_IN_A_GIVEN_SPLIT * len(in_test):
        raise InputError(
            f"{int(in_test.sum()):,} of the {len(in_test):,} test samples of {data.name} are in {training.name}, which "
            "the denoiser trains on, and would score too high; probe on other samples, or set keep_copies"
        )
    count = sum(int(is_seen.sum()) for is_seen in (in_test, *in_validation))
    if not count:
        return data
    validation = data.validation.take(~in_validation[0]) if data.validation is not None else None
    left_out = [*data.left_out, f"{count:,} test or validation samples that are in {training.name}"]
    return replace(data, test=data.test.take(~in_test), validation=validation, left_out=left_out)


def _labelled(name: str, splits: dict[str, Split], notes: list[str]) -> dict[str, Split]:
    kept = {}
    for role, split in splits.items():
        has_label = split.targets >= 0
        if has_label.any():
            kept[role] = split.take(has_label)
        elif role == "train":
            raise InputError(f"{name} has labels, but none for its training samples")
        if not has_label.all():
            notes.append(f"{int((~has_label).sum()):,} {role} samples with no label, from the probes")
    return kept


def _with_unlabelled(train: Split) -> Split:
    rows = torch.cat([train.index, (train.labels < 0).nonzero()[:, 0]]).unique()
    return train if len(rows) == len(train) else replace(train, index=rows)


def _with_originals(splits: dict[str, Split], keep_copies: bool) -> dict[str, Split]:
    """Each sample gets a number that it shares with its copies, in whichever split they are."""
    sizes = [len(split) for split in splits.values()]
    numbers = (torch.arange(sum(sizes)) if keep_copies else find_originals(*splits.values())).split(sizes)
    marked = {}
    for (role, split), own in zip(splits.items(), numbers, strict=True):
        originals = -1 - torch.arange(len(split.storage))
        originals[split.index] = own
        marked[role] = replace(split, originals=originals)
    return marked


def hold_out_test(samples: Split) -> tuple[Split, Split]:
    """The training split, and a fifth of each class as the test split.

    If few test samples copy a training sample, the caller leaves those out. If many do, the copies are kept together.
    """
    is_test = held_out(samples.targets, seed=0, folds=1).any(0)
    groups = samples.groups
    if torch.isin(groups[is_test], groups[~is_test]).sum() > _MOST_COPIES_TO_LEAVE_OUT * is_test.sum():
        is_test = held_out(samples.targets, seed=0, folds=1, groups=groups).any(0)
    return samples.take(~is_test), replace(samples.take(is_test), role="test")


def _without_copies(name: str, splits: dict[str, Split], notes: list[str]) -> tuple[Split, Split | None]:
    """The test and validation splits. A repeat within one would make its intervals too narrow, so it goes too."""
    train = splits["train"]
    test = splits.get("test", replace(train.take(slice(0)), role="test"))
    copied = int(torch.isin(test.groups, train.groups).sum())
    if copied > _MOST_COPIES_IN_A_GIVEN_SPLIT * len(test):
        raise InputError(
            f"{copied:,} of the {len(test):,} test samples of {name} are copies of its training samples; "
            "give other test samples, or none, and a fifth of each class is held out. If such repeats belong to the "
            "data, set keep_copies"
        )
    test = _new_samples(test, train.groups, notes)
    if "validation" not in splits:
        return test, None
    validation = _new_samples(splits["validation"], torch.cat([train.groups, test.groups]), notes)
    return test, validation if len(validation) else None


def _new_samples(split: Split, taken: Tensor, notes: list[str]) -> Split:
    is_new = ~torch.isin(split.groups, taken)
    if split.masks is None:  # the frames of a film may look alike, but each has a mask of its own
        is_new &= split.is_first_copy()
    if is_new.all():
        return split
    notes.append(f"{int((~is_new).sum()):,} {split.role} samples that are copies of other samples")
    return split.take(is_new)


def _require_training_samples(name: str, train: Split, test: Split, classes: Sequence[str]) -> None:
    unlearnable = set(test.targets.tolist()) - set(train.targets.tolist())
    if classes and unlearnable:
        raise InputError(f"the class {classes[min(unlearnable)]!r} of {name} has test samples but no training samples")
