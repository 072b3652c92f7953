"""The denoiser interface."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from diffprobe.denoisers.condition_spec import ConditionSpec
from diffprobe.denoisers.levels import Levels
from diffprobe.encoders import Encoder, Recorder
from diffprobe.encoders.discovery import Anatomy
from diffprobe.errors import InputError
from diffprobe.transfer import sent

if TYPE_CHECKING:
    from diffprobe.denoisers.spec import DenoiserSpec


class Denoiser(Encoder):
    """An encoder with noise levels, which also maps x = x0 + sigma * noise to an estimate of x0.

    Call it as `denoiser(x, sigma)`. A subclass implements `denoise`.

    Attributes:
        levels: The noise levels it is valid at.
        condition_spec: The conditions that it accepts, or None if it takes none.
        spec: The plain values that rebuild it, if `load` or `fit` made it.
    """

    def __init__(
        self, shape: Sequence[int], anatomy: Anatomy, levels: Levels, condition_spec: ConditionSpec | None = None
    ) -> None:
        super().__init__(shape, anatomy)
        self.levels = levels
        self.condition_spec = condition_spec
        self.spec: DenoiserSpec | None = None

    def denoise(self, x: Tensor, sigma: Tensor, condition: Tensor | None, recorder: Recorder) -> Tensor:
        """The estimate of x0. Each layer's output goes to `recorder`, which may end the call early.

        The arguments have been checked: x is (B, *encoded_shape), sigma (1,) or (B,), and a condition (B, ...).
        """
        raise NotImplementedError

    def forward(self, x: Tensor, sigma: float | Tensor, condition: int | Tensor | None = None) -> Tensor:
        """The posterior D(x, sigma), shaped like x (B, *encoded_shape). Sigma is a number or (B,)."""
        posterior = self.run(x, sigma, posterior=True, condition=condition).posterior
        assert posterior is not None
        return posterior

    def _forward_pass(
        self, x: Tensor, sigma: float | Tensor | None, condition: Tensor | None, recorder: Recorder
    ) -> Tensor:
        if sigma is None:
            raise InputError(f"{self.provenance.name} is a denoiser, so it needs a noise level; give sigma")
        asked = torch.as_tensor(sigma, dtype=torch.float64).flatten().tolist()
        levels = sent(torch.tensor([self.levels.check(level) for level in asked]), x.device)
        return self.denoise(x, levels, None if condition is None else sent(condition, x.device), recorder)

    def batch_condition(self, condition: int | Tensor | None, count: int) -> Tensor | None:
        if condition is None or self.condition_spec is None:
            return super().batch_condition(condition, count)
        return self.condition_spec.for_batch(condition, count)

    def level_near(self, sigma: float) -> float:
        return self.levels.nearest(sigma)
