"""`sweep`, `search` and `show` as users call them: any model and data in, and a table, a probe or a figure out."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import torch
from torch import Tensor

from diffprobe.datasets import DataSplits, open_data
from diffprobe.encoders import Encoder
from diffprobe.encoders.readouts import ReadoutLike
from diffprobe.errors import InputError, checks_keywords
from diffprobe.loading.options import LoadOptions
from diffprobe.metrics.catalog import DEFAULT_METRIC, MetricLike
from diffprobe.metrics.reference_network import DEFAULT_ENCODER
from diffprobe.results.summary import summarise
from diffprobe.results.table import without_replicates
from diffprobe.runtime.ranks import Ranks
from diffprobe.sweeps.feature_maps import FeatureMaps, PictureOptions
from diffprobe.sweeps.folder import run_in_folder, run_in_memory
from diffprobe.sweeps.lineup import Lineup, ModelLike
from diffprobe.sweeps.options import SweepOptions
from diffprobe.sweeps.planner import Planner
from diffprobe.sweeps.saved_probe import Probe, open_probe
from diffprobe.sweeps.search import Search

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@checks_keywords
def sweep(
    model: ModelLike | Sequence[ModelLike],
    data: Any = None,
    out: str | Path | None = None,
    device: str | torch.device | None = None,
    data_root: str | None = None,
    resolution: int | list[int] | None = None,
    data_args: dict[str, Any] | None = None,
    cache: bool = True,
    *,
    name: str | None = None,
    step: int | None = None,
    all_checkpoints: bool = False,
    sigmas: float | Sequence[float] | None = None,
    timesteps: int | Sequence[int] | None = None,
    layers: str | Sequence[str] = "bottleneck",
    readouts: ReadoutLike | Sequence[ReadoutLike] = "mean",
    inputs: str | Sequence[str] = "clean",
    metrics: MetricLike | Sequence[MetricLike] = DEFAULT_METRIC,
    baselines: str | Encoder | Sequence[str | Path | Encoder] = (),
    condition: int | str | Tensor | None = None,
    probe_size: int | None = None,
    test_size: int | None = None,
    shots: int | None = None,
    label_noise: float = 0.0,
    seed: int | None = None,
    precision: str | int = "auto",
    batch_size: int | None = None,
    reference_sigma: float | None = None,
    ensemble_width: int = 3,
    icr_size: int = 1000,
    icr_views: int = 2,
    samples: int = 1000,
    descriptor: str = "pixels",
    encoder: str | Path | Encoder = DEFAULT_ENCODER,
    real_samples: int | None = None,
    probe_pixels: int = 40000,
    export: bool = False,
    check_convention: bool = True,
) -> pd.DataFrame:
    """Measure a model's features over noise levels and layers.

    Args:
        model: From `load`, `wrap` or `wrap_encoder`, or anything that `load` takes, or a list of those.
        data: A name, an image folder or zip, a file of labels, an .npz, a DataModule, a torch Dataset, or a
            dictionary: of Datasets by split, or of train_images (N, H, W, C) or (N, C, H, W), train_labels (N,) or
            train_masks (N, H, W), and the same for val and test. By default a run's own.
        out: A folder for results.csv, its manifest and plots. A second call resumes it, or adds levels, layers,
            steps or models.
        device: By default the GPU if there is one.
        data_root: Where named data sets are.
        resolution: Scale the images to this size, and run the networks at it.
        data_args: Further arguments for the data, such as {"labels": "coarse"}.
        cache: Keep features on disk, and use those that are there.
        name: The `model` column. By default the model's own.
        step: The `step` column, as in a training loop. By default the checkpoint's.
        all_checkpoints: Take every checkpoint of each run folder, not its last alone.
        sigmas: Noise levels. By default those of the paper's ten that the model accepts.
        timesteps: Noise levels as a discrete model's timesteps, counted from 0.
        layers: Layer names, patterns such as `blocks.*`, `bottleneck` or `all`.
        readouts: Any of mean, max, cls and none, or your own functions from (B, C, H, W) to (B, D).
        inputs: `clean`, `noisy` or both.
        metrics: Any of probe_accuracy, knn_accuracy, ensemble_accuracy, posterior_accuracy, csnr, swd, cka, icr,
            seen_gap, segmentation_miou, cknna, generalization_score, frechet_distance and kernel_distance, or
            `Metric` objects.
        baselines: Any of pixels, untrained and, on MoLRG, theory, or other models.
        condition: For a conditional model: one class or one tensor (1, ...) for all samples, or `labels` for each
            sample's own class. By default the null one.
        probe_size: Labelled training samples. By default all.
        test_size: Test samples. By default all.
        shots: Labelled training samples of each class, in place of probe_size.
        label_noise: The share of training labels that is replaced by a wrong one.
        seed: Keys noise, folds and samples. By default the model's training seed, else 0.
        precision: auto, 32 or bf16, for the network alone. auto takes bf16 where the hardware has it.
        batch_size: Samples in a forward pass. By default chosen from their size and the device.
        reference_sigma: The level that swd and cka compare with. By default the valid level nearest 0.06.
        ensemble_width: How many neighbouring levels an ensemble averages.
        icr_size: Training images for ICR.
        icr_views: Views of each of them. More are drawn if the images are few for a layer's width.
        samples: Generated samples for the generalization score and the two distances.
        descriptor: What tells a copy: pixels, timm/NAME, or the path of SSCD's TorchScript file.
        encoder: What cknna and the two distances compare with: a pretrained encoder, inception or pixels.
        real_samples: The most training images for the two distances. By default as many as `samples`.
        probe_pixels: The labelled pixels that a segmentation probe learns from.
        export: Also save each level's and layer's features in `out`, with labels and file names.
        check_convention: Stop if the model denoises clearly better under another preconditioning.

    Returns:
        The results table, with a row for each number. `table.attrs["summary"]` lists each curve's best cell,
        shape and peak, and `table.attrs["data"]` says which splits and classes were taken.
    """
    options = SweepOptions.taken_from(locals())
    lineup = Lineup(model, name=name, step=step, all_checkpoints=all_checkpoints)
    ranks = _one_process(device)
    planner = Planner(data, options, ranks, data_root, resolution, data_args, cache)
    folder = None if out is None else Path(out).expanduser()
    first, sweeps = planner.plan_all(lineup, folder)
    splits = first.samples.data
    _log_what_was_left_out(splits)
    table = run_in_memory(sweeps) if folder is None else run_in_folder(sweeps, folder, ranks)
    public = without_replicates(table)
    public.attrs["summary"] = summarise(table).to_dict("records")
    public.attrs["data"] = splits.description()
    return public


def search(
    model: ModelLike,
    data: Any = None,
    out: str | Path | None = None,
    device: str | torch.device | None = None,
    data_root: str | None = None,
    resolution: int | list[int] | None = None,
    data_args: dict[str, Any] | None = None,
    cache: bool = True,
    **options: Any,
) -> Probe:
    """Find the best level and layer without paying for the whole map, and fit a linear probe there.

    Args:
        model: From `load`, `wrap` or `wrap_encoder`, or anything that `load` takes.
        data: As for `sweep`.
        out: A folder for the probe, the winner's results and the course of the race.
        device: By default the GPU if there is one.
        data_root: Where named data sets are.
        resolution: Scale the images to this size, and run the network at it.
        data_args: Further arguments for the data.
        cache: Keep features on disk, and use those that a sweep or search has left there.
        options: Those of `sweep`, with one metric. All layers take part by default.

    Returns:
        The probe, with `predict`, `probabilities` and `features` for new images. Its `record.found` has the
        winner's value on the test samples that had no say in choosing it.
    """
    options.setdefault("layers", "all")
    asked = checks_keywords(SweepOptions)(**options)
    planner = Planner(data, asked, _one_process(device), data_root, resolution, data_args, cache)
    found = Search(model, LoadOptions(), planner, None if out is None else Path(out).expanduser())
    _log_what_was_left_out(found.sweep.samples.data)
    return found.run()


@checks_keywords
def load_probe(
    folder: str | Path,
    model: ModelLike | None = None,
    network: type[torch.nn.Module] | None = None,
    readout: ReadoutLike | None = None,
    device: str | torch.device | None = None,
) -> Probe:
    """Open a probe that `search` saved, with its model. Nothing in its files is run.

    Args:
        folder: The `out` of that search.
        model: The model, if `search` got it as an object or it has moved. It must have the same weights.
        network: The network's class, if that is not built in.
        readout: The readout, if it is your own.
        device: By default the GPU if there is one.

    Returns:
        The probe, with `predict`, `probabilities` and `features` for new images.
    """
    return open_probe(Path(folder).expanduser(), _one_process(device), model, network, readout)


@checks_keywords
def show(
    model: ModelLike,
    data: Any = None,
    device: str | torch.device | None = None,
    data_root: str | None = None,
    resolution: int | list[int] | None = None,
    data_args: dict[str, Any] | None = None,
    *,
    sigmas: float | Sequence[float] | None = None,
    timesteps: int | Sequence[int] | None = None,
    layers: str | Sequence[str] | None = None,
    images: int = 4,
    input: str = "clean",
    condition: int | str | Tensor | None = None,
    check_convention: bool = True,
) -> "Figure":
    """Draw a model's feature maps as colours, by level and layer, beside the images.

    Args:
        model: From `load`, `wrap` or `wrap_encoder`, or anything that `load` takes.
        data: As for `sweep`. It needs no labels.
        device: By default the GPU if there is one.
        data_root: Where named data sets are.
        resolution: Scale the images to this size, and run the network at it.
        data_args: Further arguments for the data.
        sigmas: Noise levels. By default five of those that a sweep takes.
        timesteps: Noise levels as a discrete model's timesteps, counted from 0.
        layers: Layer names, patterns such as `blocks.*`, `bottleneck` or `all`. By default six, evenly spaced.
        images: How many images, taken from all over the test split, or the training split if there is none.
        input: `clean` or `noisy`.
        condition: For a conditional model: one class for all images, or `labels` for each image's own.
        check_convention: Stop if the model denoises clearly better under another preconditioning.

    Returns:
        A matplotlib figure. In each cell, red, green and blue are the first three principal components.
    """
    from diffprobe.results.grids import grid_figure

    options = PictureOptions.taken_from(locals())
    opened, *others = Lineup(model)
    if others:
        raise InputError("show takes one model")
    splits = open_data(data, opened, data_root, resolution, data_args)
    return grid_figure(FeatureMaps(opened, splits, options, _one_process(device), resolution).draw())


def _one_process(device: str | torch.device | None) -> Ranks:
    return Ranks() if device is None else Ranks(torch.device(device))


def _log_what_was_left_out(data: DataSplits) -> None:
    if data.left_out:
        logging.getLogger("diffprobe").warning(data.description())
