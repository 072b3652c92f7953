"""The preconditioning that a diffusers scheduler's config describes."""

import inspect
import math
from typing import Any

import torch
from torch import Tensor

from diffprobe.denoisers.levels import Levels
from diffprobe.denoisers.preconditioning import DDPM, EDM, VE, Flow, Preconditioning, Scalings
from diffprobe.errors import InputError, require_choice

SCORE_SDE = "ScoreSdeVeScheduler"


class SchedulerEDM(EDM):
    """EDM's scalings for any `sigma_data`. What diffusers calls v_prediction has the opposite c_out."""

    def __init__(self, sigma_data: float, prediction: str, levels: Levels) -> None:
        require_choice("prediction type", prediction, ("epsilon", "v_prediction"))
        self.sigma_data = sigma_data
        self.prediction = prediction
        self.levels = levels

    def scalings(self, sigma: Tensor) -> Scalings:
        scalings = super().scalings(sigma)
        return scalings if self.prediction == "epsilon" else scalings._replace(c_out=-scalings.c_out)

    def settings(self) -> dict[str, Any]:
        return {"sigma_data": self.sigma_data, "lowest": self.levels.low}


class CosineEDM(SchedulerEDM):
    """The time is the angle between the noisy and the clean sample, from 0 to 1."""

    def scalings(self, sigma: Tensor) -> Scalings:
        return super().scalings(sigma)._replace(c_noise=sigma.atan() * 2 / math.pi)


class Consistency(SchedulerEDM):
    """Song et al. (2023): the model is the identity at its lowest level."""

    def scalings(self, sigma: Tensor) -> Scalings:
        _, _, c_in, c_noise = super().scalings(sigma)
        above = sigma - self.levels.low
        c_skip = self.sigma_data**2 / (above.square() + self.sigma_data**2)
        return Scalings(c_skip, self.sigma_data * above * c_in, c_in, 1000 * c_noise)


class ScoreSDE(VE):
    """The network gives the score of images in [0, 1], where noise is half as large, and is told that level."""

    def __init__(self, sigma_min: float, sigma_max: float) -> None:
        self.levels = Levels(2 * sigma_min, 2 * sigma_max)

    def scalings(self, sigma: Tensor) -> Scalings:
        one = torch.ones_like(sigma)
        return Scalings(one, sigma.square() / 2, one / 2, sigma / 2)

    def network_input(self, x: Tensor, c_in: Tensor) -> Tensor:
        return super().network_input(x, c_in) + 0.5


_EDM_SCHEDULERS: dict[str, type[SchedulerEDM]] = {
    "EDMEulerScheduler": SchedulerEDM,
    "EDMDPMSolverMultistepScheduler": SchedulerEDM,
    "CosineDPMSolverMultistepScheduler": CosineEDM,
    "CMStochasticIterativeScheduler": Consistency,
}
# The Cosine scheduler's class cannot be read without torchsde.
_COSINE_DEFAULTS = {"sigma_min": 0.3, "sigma_max": 500, "sigma_data": 1.0, "prediction_type": "v_prediction"}


def scheduler_preconditioning(stored: dict[str, Any]) -> Preconditioning:
    """The class decides, since a config keeps the keys of any scheduler that it was converted from."""
    import diffusers

    kind = stored.get("_class_name", "DDPMScheduler")
    config = _defaults(kind) | stored
    prediction = config.get("prediction_type", "epsilon")
    if kind.startswith("FlowMatch") or prediction == "flow_prediction":
        return Flow(config.get("num_train_timesteps", 1000))
    if kind in _EDM_SCHEDULERS:
        levels = Levels(config["sigma_min"], config["sigma_max"])
        return _EDM_SCHEDULERS[kind](config["sigma_data"], prediction, levels)
    if kind == SCORE_SDE:
        return ScoreSDE(config["sigma_min"], config["sigma_max"])
    if config.get("timestep_type") == "continuous" and prediction == "v_prediction":
        return SchedulerEDM(1.0, prediction, Levels())
    if "beta_schedule" not in config:
        raise InputError(f"the noise schedule of a {kind} is not known; use diffprobe.wrap for this model")
    return DDPM(diffusers.DDPMScheduler.from_config(config).betas, prediction)


def _defaults(kind: str) -> dict[str, Any]:
    import diffusers

    if _EDM_SCHEDULERS.get(kind) is CosineEDM:
        return _COSINE_DEFAULTS
    if not kind.endswith("Scheduler") or not hasattr(diffusers, kind):
        return {}
    arguments = inspect.signature(getattr(diffusers, kind)).parameters.values()
    return {argument.name: argument.default for argument in arguments if argument.default is not argument.empty}
