"""The runs and sweeps that several figures share."""

from typing import Any

from diffprobe.configs import merged, read_config
from diffprobe.paper.controls import control
from diffprobe.paper.jobs import Run, Source
from diffprobe.paper.scale import Scale
from diffprobe.paper.training_sets import training_set
from diffprobe.theory import Mixture

NETWORK = "model.init_args.network"
PAPER_MIXTURE = Mixture(n=10, d=1, classes=3, delta=0.2)
LARGER_MIXTURE = Mixture(n=50, d=5, classes=3, delta=0.1)


def mixture_name(mixture: Mixture) -> str:
    return f"n={mixture.n}, d={mixture.d}, K={mixture.classes}, delta={mixture.delta}"


def mixture_arguments(mixture: Mixture) -> dict[str, Any]:
    return {"n": mixture.n, "d": mixture.d, "classes": mixture.classes, "delta": mixture.delta}


def swept(model_name: str, runs: Run | list[Run], scale: Scale, **options: Any) -> Source:
    """A sweep of an image run, or of a bank of them, with the scale's sample counts."""
    first = runs[0] if isinstance(runs, list) else runs
    counts = dict(scale.probe)
    data = training_set(first.config["data"])
    if data is not None and counts.get("probe_size", 0) > data.size:
        del counts["probe_size"]
    return Source(first.label, runs, counts | options, model_name=model_name)


def own_ddpm(scale: Scale, dataset: str, **options: Any) -> Source:
    """The classic DDPM, trained at this scale, at the scale's timesteps."""
    run = scale.image_run("ddpm", "cifar10/ddpm", dataset)
    return swept("ddpm", run, scale, **{"timesteps": scale.timesteps} | options)


def ddpm(scale: Scale, dataset: str, **options: Any) -> Source:
    """The same, but pretrained if the scale names such a model for the data set."""
    if scale.pretrained and dataset == "cifar10":
        defaults = {"data": dataset, "timesteps": scale.timesteps, **scale.pretrained_probe}
        return Source("pretrained/ddpm", scale.pretrained, defaults | options)
    return own_ddpm(scale, dataset, **options)


def seeds_on(scale: Scale, dataset: str) -> list[int]:
    return scale.cifar10_seeds if dataset == "cifar10" else [0]


def with_seed(run: Run, seed: int) -> Run:
    """Seed 0 is the default of `fit`."""
    return Run(f"{run.label}-seed{seed}", merged(run.config, {"seed_everything": seed})) if seed else run


def ddpmpp(scale: Scale, dataset: str, preconditioning: str, training_seed: int = 0, **options: Any) -> Source:
    """DDPM++ trained as `edm` or `vp`, at the scale's sigmas."""
    run = with_seed(scale.image_run(preconditioning, f"cifar10/{preconditioning}", dataset), training_seed)
    return swept(f"diffusion ({preconditioning.upper()})", run, scale, **{"sigmas": scale.sigmas} | options)


def ddpmpp_seeds(scale: Scale, dataset: str, preconditioning: str, **options: Any) -> list[Source]:
    return [ddpmpp(scale, dataset, preconditioning, seed, **options) for seed in seeds_on(scale, dataset)]


def vp_daes(scale: Scale, dataset: str, **options: Any) -> list[Source]:
    """The DAEs with the network of the `vp` model, for each seed."""
    runs = dae_runs(scale, "vp-dae", "cifar10/dae", dataset, "sigmas", scale.dae_sigmas)
    banks = [[with_seed(run, seed) for run in runs] for seed in seeds_on(scale, dataset)]
    return [swept("dae", bank, scale, **options) for bank in banks]


def dae_runs(scale: Scale, label: str, config: str, dataset: str, option: str, levels: list[Any]) -> list[Run]:
    """A DAE for each level, all in one run or each in its own. `option` is sigmas or timesteps."""
    changes: dict[str, Any] = {"model.class_path": "PerNoiseDAE", "samples": None}
    key = f"model.init_args.{option}"
    if not scale.run_per_level:
        return [scale.image_run(label, config, dataset, changes | {key: levels})]
    changes["probe.timesteps"] = None  # a DAE is probed at its own level
    return [scale.image_run(f"{label}/{level}", config, dataset, changes | {key: [level]}) for level in levels]


def molrg_run(scale: Scale, kind: str, mixture: Mixture, seed: int) -> Run:
    """The paper's MLP as a `diffusion` model or as `dae`s."""
    changes = {"seed_everything": seed, "data.init_args": mixture_arguments(mixture), "probe.every_n_epochs": 100}
    config = merged(read_config(f"molrg/{kind}"), changes, scale.overlays["molrg"])
    return Run(f"molrg/n{mixture.n}-{kind}-seed{seed}", config)


def molrg_curves(scale: Scale, mixture: Mixture, seeds: list[int]) -> list[Source]:
    """What the diffusion model's and the DAEs' own callbacks found."""
    runs = [molrg_run(scale, kind, mixture, seed) for kind in ("diffusion", "dae") for seed in seeds]
    return [Source(run.label, run, dataset_name=mixture_name(mixture)) for run in runs]


def subset_run(scale: Scale, width: int, size: int) -> Run:
    changes = {f"{NETWORK}.init_args.width": width, "data.init_args.subset_size": size}
    return scale.image_run(f"width{width}-subset{size}", "cifar10/edm", "cifar10", changes, family="subsets")


def subset_control(scale: Scale, width: int) -> Source:
    """A small subset is meant to fail, so the largest speaks for all of its width."""
    run = subset_run(scale, width, max(scale.subset_sizes))
    return control(swept(f"UNet-{width}", run, scale, sigmas=scale.sigmas))


def subset_curves(scale: Scale) -> list[Source]:
    """Each width trained on each subset of CIFAR-10, with its curve and its generalization score."""
    options = {"sigmas": scale.sigmas, "metrics": ["probe_accuracy", "generalization_score"], "samples": scale.samples}
    sources = []
    for width in scale.widths:
        for size in scale.subset_sizes:
            sources.append(swept(f"UNet-{width}", subset_run(scale, width, size), scale, **options))
        sources.append(subset_control(scale, width))
    return sources
