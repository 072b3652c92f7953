"""Which condition each sample gets during extraction and sampling."""

import torch
from torch import Tensor

from diffprobe.datasets import DataSplits, Split
from diffprobe.denoisers import Denoiser
from diffprobe.encoders import Encoder
from diffprobe.errors import InputError
from diffprobe.tensor_digests import tensor_fingerprint

ConditionLike = int | str | Tensor | None


class Conditions:
    """No condition: a conditional model then uses its null one.

    Attributes:
        name: The `condition` column of the rows.
        only_class: The class that all samples get, if there is one.
    """

    name: str | None = None
    only_class: int | None = None

    def of_samples(self, split: Split, rows: slice) -> Tensor | None:
        """The condition for some rows of a split: (B, ...), or (1, ...) if they share it."""
        return None

    def of_generated(self, ids: Tensor) -> Tensor | None:
        """The condition for the generated samples with these numbers."""
        return None

    def fingerprint(self, split: Split) -> str | None:
        return self.name


class FixedCondition(Conditions):
    """One class, or one tensor such as a prompt's embedding, for all samples."""

    def __init__(self, condition: Tensor) -> None:
        self.condition = condition.detach()
        self._fingerprint = tensor_fingerprint({"condition": condition})
        is_class = condition.ndim == 1 and not condition.is_floating_point()
        self.only_class = int(condition) if is_class else None
        self.name = f"class {int(condition)}" if is_class else f"tensor {self._fingerprint[:12]}"

    def of_samples(self, split: Split, rows: slice) -> Tensor:
        return self.condition

    def of_generated(self, ids: Tensor) -> Tensor:
        return self.condition

    def fingerprint(self, split: Split) -> str:
        return self._fingerprint


class TrueLabels(Conditions):
    """Each sample's own class, which thereby leaks into its features. Generated samples take the classes in turn."""

    name = "labels"

    def __init__(self, classes: int) -> None:
        self.classes = classes

    def of_samples(self, split: Split, rows: slice) -> Tensor:
        return split.targets[rows]

    def of_generated(self, ids: Tensor) -> Tensor:
        return ids % self.classes

    def fingerprint(self, split: Split) -> str:
        return split.identity


def conditions_for(encoder: Encoder, asked: ConditionLike, data: DataSplits | None = None) -> Conditions:
    """Checks the `condition` option against the model, and against the data if there are any."""
    if asked is None:
        return Conditions()
    if not isinstance(asked, str):
        condition = encoder.batch_condition(asked, 1)
        assert condition is not None
        return FixedCondition(condition)
    if asked != "labels":
        raise InputError(f"unknown condition {asked!r}; give a class index, or labels for each sample's own class")
    encoder.batch_condition(torch.zeros(1, dtype=torch.long), 1)
    return TrueLabels(_class_count(encoder, data))


def _class_count(encoder: Encoder, data: DataSplits | None) -> int:
    assert isinstance(encoder, Denoiser) and encoder.condition_spec
    known = encoder.condition_spec.classes
    if data is None:
        if known is None:
            raise InputError(f"{encoder.provenance.name} does not say how many classes it has; give one class")
        return known
    if not data.classes:
        raise InputError(f"the condition is labels, and {data.name} has none")
    if known not in (None, len(data.classes)):
        raise InputError(f"the model has {known} classes, so the {len(data.classes)} of {data.name} are not its own")
    return len(data.classes)
