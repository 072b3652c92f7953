"""The sweep as users call it: any model and data in, a table and optionally a folder out."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from diffprobe.encoders import Encoder
from diffprobe.encoders.readouts import ReadoutLike
from diffprobe.errors import checks_keywords
from diffprobe.metrics.catalog import DEFAULT_METRIC, MetricLike
from diffprobe.results.summary import summarise
from diffprobe.results.table import without_replicates
from diffprobe.runtime.ranks import Ranks
from diffprobe.sweeps.folder import run_in_folder, run_in_memory
from diffprobe.sweeps.lineup import Lineup, ModelLike
from diffprobe.sweeps.options import SweepOptions
from diffprobe.sweeps.planner import Planner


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
    export: bool = False,
    check_convention: bool = True,
) -> pd.DataFrame:
    """Measure a model's features over noise levels and layers.

    Args:
        model: From `load`, `wrap` or `wrap_encoder`, or anything that `load` takes, or a list of those.
        data: A name, an image folder or zip, a file of labels, an .npz, a DataModule, a torch Dataset, or a
            dictionary: of Datasets by split, or of train_images (N, H, W, C) or (N, C, H, W), train_labels (N,) and
            the same for val and test. By default a run's own.
        out: A folder for results.csv, its manifest and plots. A second call resumes it, or adds levels, layers,
            steps or models.
        device: By default the GPU if there is one.
        data_root: Where named data sets are.
        resolution: Scale the images to this size.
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
            seen_gap and generalization_score, or `Metric` objects.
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
        samples: Generated samples for the generalization score.
        descriptor: What tells a copy: pixels, timm/NAME, or the path of SSCD's TorchScript file.
        export: Also save each level's and layer's features in `out`, with labels and file names.
        check_convention: Stop if the model denoises clearly better under another preconditioning.

    Returns:
        The results table, with a row for each number. `table.attrs["summary"]` lists each curve's best cell,
        shape and peak, and `table.attrs["data"]` says which splits and classes were taken.
    """
    options = SweepOptions.taken_from(locals())
    lineup = Lineup(model, name=name, step=step, all_checkpoints=all_checkpoints)
    ranks = Ranks() if device is None else Ranks(torch.device(device))
    planner = Planner(data, options, ranks, data_root, resolution, data_args, cache)
    folder = None if out is None else Path(out).expanduser()
    first, sweeps = planner.plan_all(lineup, folder)
    splits = first.samples.data
    if splits.left_out:
        logging.getLogger("diffprobe").warning(splits.description())
    table = run_in_memory(sweeps) if folder is None else run_in_folder(sweeps, folder, ranks)
    public = without_replicates(table)
    public.attrs["summary"] = summarise(table).to_dict("records")
    public.attrs["data"] = splits.description()
    return public
