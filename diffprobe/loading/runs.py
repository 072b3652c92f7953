"""Opens diffprobe's own checkpoints, and state dicts in the EDM layout."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import nn

from diffprobe.denoisers import Denoiser, DenoiserBank, wrap
from diffprobe.denoisers.checkpoint import KEY, LAST, read_checkpoint
from diffprobe.denoisers.spec import DenoiserSpec
from diffprobe.encoders import Provenance
from diffprobe.errors import InputError, reading, require_choice
from diffprobe.files import differences
from diffprobe.networks.edm_layout import from_edm_layout


def load_file(path: Path, preconditioning: str | None = None, network: type[nn.Module] | None = None) -> Denoiser:
    content = read_checkpoint(path)
    with reading(path):
        if KEY not in content:
            return _from_state_dict(path, content, preconditioning)
        stored = content[KEY]
        spec = DenoiserSpec(**stored["denoiser"])
        if preconditioning not in (None, spec.preconditioning):
            raise InputError(f"{path} was trained with the preconditioning {spec.preconditioning}")
        provenance = Provenance(**stored["provenance"], training_data=stored["training_data"])
        weights = _under(f"{stored['weights']}.", content["state_dict"])
    with reading(path if network is None else f"the weights of {path} into {network.__name__}"):
        trained = spec.build(spec.factory(network))
        trained.load_state_dict(weights)
        return spec.assemble(trained, provenance).eval()


def _under(prefix: str, state: dict[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)}


def _from_state_dict(path: Path, state: dict[str, Any], preconditioning: str | None) -> Denoiser:
    network, shape = from_edm_layout(state)
    if preconditioning is None:
        raise InputError(f"{path} does not record how it was trained; give --preconditioning vp or edm")
    require_choice("preconditioning for a state dict", preconditioning, ("vp", "edm"))
    return wrap(network, shape, preconditioning, name=path.stem).eval()


def load_dae_runs(folders: Sequence[Path], network: type[nn.Module] | None = None) -> Denoiser:
    """DAEs that were trained in separate runs, as one denoiser."""
    parent = folders[0].parent
    runs = [load_file(folder / LAST, network=network) for folder in folders]
    members: dict[float, Denoiser] = {}
    for run in runs:
        if not isinstance(run, DenoiserBank) or members.keys() & set(run.levels.only):
            raise InputError(f"{parent} holds several runs that are not DAEs of different levels; name one")
        changes = differences(_training_of(runs[0]), _training_of(run))
        if changes:
            raise InputError(f"the DAE runs in {parent} differ, or one is unfinished: {str(changes[0])[:200]}")
        members |= {sigma: run.at(sigma) for sigma in run.levels.only}
    bank = DenoiserBank(members)
    bank.provenance = runs[0].provenance
    return bank.eval()


def _training_of(run: Denoiser) -> dict[str, Any]:
    """What the runs of one bank must agree on."""
    member = run.at(run.levels.only[0])
    return asdict(run.provenance) | {"name": None, "network": member.recipe}
