"""Opens diffprobe's own checkpoints."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from diffprobe.denoisers import Denoiser, DenoiserBank
from diffprobe.denoisers.checkpoint import KEY, LAST, read_checkpoint
from diffprobe.denoisers.spec import DenoiserSpec
from diffprobe.encoders import Provenance
from diffprobe.errors import InputError, reading
from diffprobe.files import differences
from diffprobe.loading.auto_encoders import find_auto_encoder, recorded_auto_encoder
from diffprobe.loading.options import LoadOptions


def load_checkpoint(path: Path, content: dict[str, Any], options: LoadOptions) -> Denoiser:
    with reading(path):
        stored = content[KEY]
        spec = DenoiserSpec(**stored["denoiser"])
        provenance = Provenance.of_checkpoint(stored, str(_run_folder(path)))
        weights = _under(f"{stored['weights']}.", content["state_dict"])
    if options.preconditioning not in (None, spec.preconditioning):
        raise InputError(f"{path} records its own preconditioning, {spec.preconditioning}; leave the option out")
    options.allow_only(str(path), "preconditioning", "network", *(["vae"] if spec.vae else []))
    if options.vae:
        spec = replace(spec, vae=find_auto_encoder(options.vae).repository.location)
    vae = recorded_auto_encoder(spec.vae, spec.vae_weights) if spec.vae else None
    with reading(path if options.network is None else f"the weights of {path} into {options.network.__name__}"):
        trained = spec.build(spec.factory(options.network), vae=vae)
        trained.load_state_dict(weights)
        return spec.assemble(trained, provenance, vae).eval()


def _run_folder(checkpoint: Path) -> Path:
    path = checkpoint.resolve()
    return path.parent.parent if path.parent.name == LAST.parent.name else path.parent


def _under(prefix: str, state: dict[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)}


def load_dae_runs(folders: Sequence[Path], options: LoadOptions) -> Denoiser:
    """DAEs that were trained in separate runs, as one denoiser."""
    parent = folders[0].parent
    runs = [load_checkpoint(folder / LAST, read_checkpoint(folder / LAST), options) for folder in folders]
    members: dict[float, Denoiser] = {}
    for run in runs:
        if not isinstance(run, DenoiserBank) or members.keys() & set(run.levels.only):
            raise InputError(f"{parent} holds several runs that are not DAEs of different levels; name each one")
        changes = differences(_training_of(runs[0]), _training_of(run))
        if changes:
            raise InputError(f"the DAE runs in {parent} differ, or one is unfinished: {str(changes[0])[:200]}")
        members |= {sigma: run.at(sigma) for sigma in run.levels.only}
    bank = DenoiserBank(members)
    bank.provenance = replace(runs[0].provenance, source=str(parent.resolve()))
    assert runs[0].spec is not None
    bank.spec = replace(runs[0].spec, sigmas=sorted(members))
    return bank.eval()


def _training_of(run: Denoiser) -> dict[str, Any]:
    """What the runs of one bank must agree on."""
    member = run.at(run.levels.only[0])
    return asdict(run.provenance) | {"name": None, "source": None, "network": member.recipe}
