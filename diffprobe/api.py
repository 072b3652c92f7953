"""The sweep as users call it: any model and data in, a table and optionally a folder out."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from diffprobe.datasets import open_data
from diffprobe.denoisers import Denoiser
from diffprobe.errors import InputError
from diffprobe.evaluation.baselines import Comparison
from diffprobe.evaluation.cache import FeatureCache
from diffprobe.evaluation.export import export_features
from diffprobe.evaluation.options import SweepOptions
from diffprobe.evaluation.ranks import Ranks
from diffprobe.evaluation.results import COLUMNS, Results, Row, read_manifest, write_manifest
from diffprobe.evaluation.scoring import GENERALIZATION
from diffprobe.evaluation.setting import Setting
from diffprobe.evaluation.summary import summarise
from diffprobe.files import differences, exclusive, write_text
from diffprobe.loading import load


def sweep(
    denoiser: Denoiser | str | Path,
    data: Any = None,
    out: str | Path | None = None,
    device: str | torch.device | None = None,
    data_root: str | None = None,
    resolution: int | list[int] | None = None,
    data_args: dict[str, Any] | None = None,
    cache: bool = True,
    **options: Any,
) -> pd.DataFrame:
    """Measure a denoiser's features over noise levels and layers.

    Args:
        denoiser: From `load` or `wrap`, or anything that `load` takes.
        data: A name, an image folder, an .npz, a dictionary of arrays or a DataModule. By default a run's own.
        out: A folder for results.csv, its manifest and plots. A second call resumes or extends it.
        device: By default the GPU if there is one.
        data_root: Where named data sets are.
        resolution: Scale the images to this size.
        data_args: Further arguments for the data, such as {"labels": "coarse"}.
        cache: Keep features on disk, and use those that are there.
        options: The fields of `SweepOptions`, which are also the options of `diffprobe sweep`.

    Returns:
        The results table. `table.attrs["summary"]` lists each curve's best cell, shape and peak.
    """
    if isinstance(denoiser, str | Path):
        denoiser = load(denoiser)
    if not isinstance(denoiser, Denoiser):
        raise InputError(f"a {type(denoiser).__name__} is no denoiser; pass it through diffprobe.wrap")
    ranks = Ranks() if device is None else Ranks(torch.device(device))
    setting = prepare(denoiser, data, SweepOptions(**options), ranks, data_root, resolution, data_args, cache)
    table = run_sweep(setting, None if out is None else Path(out))
    result = table[list(COLUMNS)].copy()
    result.attrs["summary"] = summarise(table).to_dict("records")
    return result


def prepare(
    denoiser: Denoiser,
    data: Any,
    options: SweepOptions,
    ranks: Ranks,
    data_root: str | None = None,
    resolution: int | list[int] | None = None,
    data_args: dict[str, Any] | None = None,
    cache: bool = True,
) -> Setting:
    splits = open_data(data, denoiser, data_root, resolution, data_args)
    if GENERALIZATION in options.metrics and data is not None and denoiser.provenance.data:
        own = open_data(None, denoiser, data_root)  # a copy is a copy of what this run saw, whatever is probed
        splits = replace(splits, seen=own.seen, mirrored=own.mirrored)
    return Setting(denoiser, splits, options, ranks, FeatureCache() if cache else None)


def run_sweep(setting: Setting, out: Path | None) -> pd.DataFrame:
    """The rows that `setting` asks for. With `out`, each level is saved as it finishes, and not computed again."""
    comparison, ranks = Comparison(setting), setting.ranks
    if setting.options.export and out is None:
        raise InputError("export needs a folder; give out")
    with ExitStack() as stack, torch.no_grad():
        manifest = {"protocol": setting.protocol} if out else {}
        results = ranks.once(lambda: _claim(out, manifest, ranks, stack) if out else Results())
        asked: list[Row] = []

        def done(labels: Row) -> bool:
            asked.append(labels)
            return results.has(labels)

        for rows in comparison.run(done):
            results.add(rows)
            ranks.once(results.save)
        if out:
            results.put_first(asked)  # layers that were added later take their place in forward order
            if setting.options.export:
                export_features(comparison.main, out / "features")
            passes = sum(part.setting.extractor.forward_passes for part in comparison.sweeps)
            ranks.once(lambda: _finish(out, results, manifest | {"forward_passes": passes}, ranks))
        return results.table(asked)


def _claim(out: Path, manifest: dict[str, Any], ranks: Ranks, stack: ExitStack) -> Results:
    stack.enter_context(exclusive(out))
    if (out / "results.csv").exists() or (out / "config.yaml").exists():
        before = read_manifest(out).get("protocol")
        changes = differences(before, manifest["protocol"]) if before else ["they are not a sweep's"]
        if changes:
            raise InputError(f"{out} holds other results ({'; '.join(changes)}); choose another folder")
    write_manifest(out, manifest, ranks.device, ranks.world)
    return Results(out)


def _finish(out: Path, results: Results, manifest: dict[str, Any], ranks: Ranks) -> None:
    from diffprobe.figures.style import save
    from diffprobe.figures.sweep import sweep_figures

    write_manifest(out, manifest, ranks.device, ranks.world)
    results.save()
    if len(table := results.table()):
        write_text(out / "summary.csv", summarise(table).to_csv(index=False))
        for name, figure in sweep_figures(table).items():
            save(figure, out / name)
