"""What each figure needs at a scale."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from diffprobe.configs import merged, read_config
from diffprobe.denoisers import PAPER_SIGMAS
from diffprobe.experiments.jobs import Fit, Measure, Scale
from diffprobe.figures.names import FIG3_TIMESTEPS, FIG9_DEFAULTS, FIG9_VARIED, MOLRG_SETTINGS, TABLE1, mixture_name

_NETWORK = "model.init_args.network"
_BOTH = ["clean", "noisy"]


def _swept(label: str, fits: list[Fit], scale: Scale, purpose: str, **options: Any) -> Measure:
    folder = fits[0].name if len(fits) == 1 else fits[0].name.rpartition("/")[0]
    # The probe sizes are for CIFAR; Flowers has fewer training images than that.
    sizes = {key: size for key, size in scale.probe.items() if key == "test_size" or "flowers" not in folder}
    return Measure(f"{folder}/{purpose}", folder, tuple(fits), sizes | options, {"model": label})


def _daes(scale: Scale, name: str, config: str, dataset: str, key: str, levels: list[Any]) -> list[Fit]:
    groups = {f"{name}/{level}": [level] for level in levels} if scale.run_per_level else {name: levels}
    changes: dict[str, Any] = {"model.class_path": "PerNoiseDAE", "samples": None}
    if scale.run_per_level:
        changes["probe.timesteps"] = None  # a DAE is probed at its own level
    return [
        scale.fit(run, config, dataset, changes | {f"model.init_args.{key}": group}) for run, group in groups.items()
    ]


def _ddpm(scale: Scale, dataset: str, purpose: str, **options: Any) -> Measure:
    """A DDPM of a data set: the pretrained one if the scale names one for it."""
    options = {"timesteps": scale.timesteps} | options
    if scale.pretrained and dataset == "cifar10":
        options = {"data": dataset} | scale.pretrained_probe | options
        return Measure(f"pretrained/{purpose}", scale.pretrained, options=options)
    return _swept("ddpm", [scale.fit("ddpm", "cifar10/ddpm", dataset, {})], scale, purpose, **options)


def _ddpmpp(scale: Scale, dataset: str, kind: str, purpose: str, **options: Any) -> Measure:
    fit = scale.fit(kind, f"cifar10/{kind}", dataset, {})
    return _swept(f"diffusion ({kind.upper()})", [fit], scale, purpose, **{"sigmas": scale.sigmas} | options)


def _molrg(scale: Scale, setting: str, seeds: list[int]) -> list[Measure]:
    measures = []
    for kind, seed in ((kind, seed) for kind in ("diffusion", "dae") for seed in seeds):
        changes = {"seed_everything": seed, "data.init_args": MOLRG_SETTINGS[setting], "probe.every_n_epochs": 100}
        name = f"molrg/n{MOLRG_SETTINGS[setting]['n']}-{kind}-seed{seed}"
        fit = Fit(name, merged(read_config(f"molrg/{kind}"), changes, scale.overlays["molrg"]))
        measures.append(Measure(name, name, (fit,), labels={"dataset": setting}))
    return measures


def demo(scale: Scale) -> list[Measure]:
    return _molrg(scale, next(iter(MOLRG_SETTINGS)), scale.seeds[:1])


def fig1(scale: Scale) -> list[Measure]:
    panel_a = _ddpm(scale, "cifar10", "posterior", metrics=["probe_accuracy", "posterior_accuracy"])
    pairs = [(dataset, kind) for dataset in ("cifar10", "cifar100") for kind in ("edm", "vp")]
    return [panel_a, *(_ddpmpp(scale, dataset, kind, "inputs", inputs=_BOTH) for dataset, kind in pairs)]


def fig2(scale: Scale) -> list[Measure]:
    options = {"sigmas": scale.sigmas, "metrics": ["probe_accuracy", "generalization_score"], "samples": scale.samples}
    measures = []
    for width, size in ((width, size) for width in scale.widths for size in scale.subset_sizes):
        changes = {f"{_NETWORK}.init_args.width": width, "data.init_args.subset_size": size}
        fit = scale.fit(f"width{width}-subset{size}", "cifar10/edm", "cifar10", changes, "subsets")
        measures.append(_swept(f"UNet-{width}", [fit], scale, "curve", **options))
    return measures


def fig3(scale: Scale) -> list[Measure]:
    """The paper draws t = 200, which its own grid of DAEs leaves out."""
    options = {"timesteps": list(FIG3_TIMESTEPS), "metrics": ["probe_accuracy", "csnr"]}
    diffusion, (dae,) = (measure.fits for measure in demo(scale))
    daes = Fit(
        "molrg/fig3-dae",
        merged(dae.config, {"model.init_args.timesteps": options["timesteps"], "probe": None, "csnr": None}),
    )
    return [
        Measure("molrg/fig3-diffusion", diffusion[0].name, diffusion, options | {"baselines": ["theory"]}),
        Measure("molrg/fig3-dae", daes.name, (daes,), options),
    ]


def fig4(scale: Scale) -> list[Measure]:
    return [measure for setting in MOLRG_SETTINGS for measure in _molrg(scale, setting, scale.seeds)]


def fig5(scale: Scale) -> list[Measure]:
    metrics = ["probe_accuracy", "csnr"]
    daes = _daes(scale, "ddpm-dae", "cifar10/ddpm", "cifar10", "timesteps", scale.dae_timesteps)
    # The DAEs' peer has their network and budget, which a pretrained model does not.
    measures = [_ddpm(replace(scale, pretrained=None), "cifar10", "csnr", metrics=metrics)]
    measures.append(_swept("dae", daes, scale, "csnr", metrics=metrics))
    return measures + [_ddpm(scale, "cifar10", "csnr", metrics=metrics)] * bool(scale.pretrained)


def fig6(scale: Scale) -> list[Measure]:
    options = {"metrics": ["probe_accuracy", "swd", "cka"], "reference_sigma": 0.06}
    measures = []
    for dataset in ("cifar10", "cifar100"):
        daes = _daes(scale, "vp-dae", "cifar10/dae", dataset, "sigmas", scale.dae_sigmas)
        measures += [
            _ddpmpp(scale, dataset, "vp", "distances", **options),
            _swept("dae", daes, scale, "distances", **options),
        ]
    return measures


def fig8(scale: Scale) -> list[Measure]:
    grid = {"timesteps": None, "sigmas": scale.fig8_sigmas} if scale.fig8_sigmas else {}
    return [_ddpm(scale, dataset, "inputs", inputs=_BOTH, **grid) for dataset in ("cifar10", "flowers102")]


def fig9(scale: Scale) -> list[Measure]:
    sigmas = sorted({*PAPER_SIGMAS, 0.04, 0.09, 0.2, 0.36, 0.43, 0.5, 0.7, 0.85, 1.4})
    measures = []
    for mixture in (FIG9_DEFAULTS | {key: value} for key, values in FIG9_VARIED.items() for value in values):
        data = mixture | {"train_size": 100, "test_size": 2400, "test_sets": 1}
        options = {"data": "molrg", "data_args": data, "sigmas": sigmas, "metrics": ["csnr"], "baselines": ["theory"]}
        name = "-".join(f"{key}{value}" for key, value in mixture.items())
        measures.append(Measure(f"theory/{name}", None, options=options, labels={"dataset": mixture_name(mixture)}))
    return measures


def table1(scale: Scale) -> list[Measure]:
    vanilla = {f"{_NETWORK}.class_path": "NCSNpp", f"{_NETWORK}.init_args.dropout": 0.0}
    vanilla |= {
        "model.class_path": "Diffusion",
        "model.init_args.preconditioning": "x0",
        "model.init_args.sigmas": [0.002],
    }
    variants: dict[str, dict[str, Any]] = {
        "vanilla": {},
        **{f"dropout{rate}": {f"{_NETWORK}.init_args.dropout": rate} for rate in (0.5, 0.9, 0.95)},
        "edm": {"model.init_args.preconditioning": "edm"},
        "multi-level": {"model.init_args.sigmas": [0.002, 0.012, 0.102]},
    }
    fits = [
        scale.fit(f"table1-{name}", "cifar10/dae", "cifar10", vanilla | changes) for name, changes in variants.items()
    ]
    return [_swept(label, [fit], scale, "lowest", sigmas=[0.002]) for label, fit in zip(TABLE1, fits, strict=True)]


def layers(scale: Scale) -> list[Measure]:
    return [
        _ddpm(scale, "cifar10", "layers", layers=["all"]),
        _ddpm(scale, "cifar10", "label-free", metrics=["knn_accuracy", "icr"], baselines=["pixels"]),
        _ddpm(scale, "cifar10", "baselines", timesteps=scale.timesteps[1:2], baselines=["pixels", "untrained"]),
    ]


def ensemble(scale: Scale) -> list[Measure]:
    measures = []
    for noise in (0.0, 0.2, 0.4):
        measure = _ddpm(
            scale, "cifar10", f"ensemble{noise}", metrics=["probe_accuracy", "ensemble_accuracy"], label_noise=noise
        )
        measures.append(replace(measure, labels=measure.labels | {"dataset": f"{noise:.0%} wrong labels"}))
    return measures


PLANS: dict[str, Callable[[Scale], list[Measure]]] = {
    "fig1": fig1,
    "fig2": fig2,
    "fig3": fig3,
    "fig4": fig4,
    "fig5": fig5,
    "fig6": fig6,
    "fig7": fig2,
    "fig8": fig8,
    "fig9": fig9,
    "table1": table1,
    "layers": layers,
    "ensemble": ensemble,
    "demo": demo,
}
PAPER_FIGURES = [name for name in PLANS if name.startswith(("fig", "table"))]
