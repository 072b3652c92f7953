"""From whatever names a model to a denoiser."""

import re
from pathlib import Path
from typing import Any

from diffprobe.denoisers import Denoiser, DenoiserBank, Provenance, wrap
from diffprobe.denoisers.checkpoint import KEY, LAST, read_checkpoint
from diffprobe.denoisers.hub import load_diffusers
from diffprobe.denoisers.spec import DenoiserSpec
from diffprobe.errors import InputError, reading, require_choice
from diffprobe.files import differences
from diffprobe.networks.edm_layout import from_edm_layout
from diffprobe.randomness import keyed


def load(model: str | Path, preconditioning: str | None = None, network: Any = None) -> Denoiser:
    """Open a model, on the CPU and in evaluation mode.

    Args:
        model: A run folder, a folder of DAE runs, a checkpoint, a diffusers folder or hub id, or an EDM-layout
            state dict.
        preconditioning: vp or edm, for a state dict; the other kinds record their own.
        network: The network's class, for a checkpoint of one that is not built in.
    """
    path = Path(model).expanduser()
    with keyed("loading"):  # building a network draws random numbers that the caller's stream must not lose
        if path.is_file():
            return _from_file(path, preconditioning, network)
        if preconditioning and path.exists():
            raise InputError(f"{path} records its own preconditioning; leave the option out")
        if (path / LAST).exists():
            return _from_file(path / LAST, None, network)
        if (path / "model_index.json").exists() or (path / "config.json").exists():
            return load_diffusers(str(path))
        if runs := sorted(path.glob(f"*/{LAST.as_posix()}")):
            return _bank(path, [_from_file(run, None, network) for run in runs])
        if path.is_dir():
            raise InputError(f"{path} holds neither {LAST} nor a diffusers model")
        weights = path.suffix.lower() in (".ckpt", ".pt", ".pth", ".pkl", ".safetensors")
        if weights or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", str(model)) or path.parent.is_dir():
            raise InputError(f"there is no model at {path}")
        return load_diffusers(str(model))


def _from_file(path: Path, preconditioning: str | None, network: Any) -> Denoiser:
    content = read_checkpoint(path)
    with reading(path):
        if KEY not in content:
            module, shape = from_edm_layout(content)
            if preconditioning is None:
                raise InputError(f"{path} does not record how it was trained; give --preconditioning vp or edm")
            require_choice("preconditioning for a state dict", preconditioning, ("vp", "edm"))
            return wrap(module, shape, preconditioning, name=path.stem).eval()
        stored = content[KEY]
        spec, prefix = DenoiserSpec(**stored["denoiser"]), f"{stored['weights']}."
        if preconditioning not in (None, spec.preconditioning):
            raise InputError(f"{path} was trained with the preconditioning {spec.preconditioning}")
        trained = spec.build(spec.factory(network))
        weights = content["state_dict"].items()
        trained.load_state_dict(
            {name.removeprefix(prefix): value for name, value in weights if name.startswith(prefix)}
        )
        return spec.assemble(trained, Provenance(**stored["provenance"])).eval()


def _bank(folder: Path, runs: list[Denoiser]) -> Denoiser:
    """DAEs that were trained one run a level, as one denoiser."""

    def origin(run: Denoiser) -> dict[str, Any]:
        return vars(run.provenance) | {"name": None, "network": run.recipe and run.recipe[1]}

    members: dict[float, Denoiser] = {}
    for run in runs:
        if not isinstance(run, DenoiserBank) or members.keys() & set(run.levels.only):
            raise InputError(f"{folder} holds several runs that are not DAEs of different levels; name one")
        for change in differences(origin(runs[0]), origin(run)):
            raise InputError(f"the DAE runs in {folder} differ, or one is unfinished: {change[:200]}")
        members |= {sigma: run.at(sigma) for sigma in run.levels.only}
    bank = DenoiserBank(members)
    bank.provenance = runs[0].provenance
    return bank.eval()
