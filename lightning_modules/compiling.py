"""torch.compile, for the runs that repay its minute or two."""

from importlib.util import find_spec

from lightning.pytorch import Trainer
from torch import nn

from diffprobe.networks import DDPMpp, DiT
from diffprobe.networks.groups import Separate
from diffprobe.workarounds.torch_internals import survive_failed_compiling

_FEWEST_PASSES = 20_000


def repays_compiling(network: nn.Module, trainer: Trainer) -> bool:
    """A user's network may do things that the compiler gets wrong, so only the built-in ones qualify."""
    if trainer.strategy.root_device.type != "cuda" or trainer.precision != "bf16-mixed" or not find_spec("triton"):
        return False
    first = _members(network)[0]
    is_built_in = isinstance(first, DDPMpp | DiT) and type(first).__module__.startswith("diffprobe.")
    steps_left = trainer.estimated_stepping_batches - trainer.global_step
    return is_built_in and steps_left * trainer.accumulate_grad_batches >= _FEWEST_PASSES


def compile_in_place(network: nn.Module) -> None:
    """The weights keep their names, and a copy of the network is not compiled. DAEs share one compilation."""
    survive_failed_compiling()
    for member in _members(network):
        member.compile()


def _members(network: nn.Module) -> list[nn.Module]:
    return network.members() if isinstance(network, Separate) else [network]
