"""Beyond the paper: level against training step, on a subset that the model comes to memorize."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.paper import Claim, Finding, Scale, Source
from diffprobe.paper.checks import all_of, chosen, exceeds, lies_within
from diffprobe.paper.runs import NETWORK, subset_control, swept
from diffprobe.paper.shared_claims import MEMORIZED, NOVEL, by_model, probe_rows
from diffprobe.results.drawing import curve, heat_map
from diffprobe.results.style import BLUE, GREEN, finish, panels
from diffprobe.results.table import select


def sources(scale: Scale) -> list[Source]:
    width = scale.widths[0]
    run = scale.image_run("overfit", "cifar10/edm", "cifar10", {f"{NETWORK}.init_args.width": width}, family="overfit")
    options = {
        "all_checkpoints": True,
        "sigmas": scale.overfit_sigmas,
        "metrics": ["probe_accuracy", "seen_gap", "generalization_score"],
        "samples": scale.samples,
    }
    return [swept(f"UNet-{width}", run, scale, **options), subset_control(scale, width)]


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    probes = probe_rows(table)
    first = probes.iloc[0]
    caption = (
        f"{first['model']} on {first['subset_size']:,} images of {first['dataset']}; {first['n']:,} test samples. "
        "The frame and the levels of (c) are chosen on unused training images. Bands are 95% intervals."
    )
    figure, (accuracy, gap, best, novelty) = panels(2, 2, caption, (5.6, 3.9))
    heat_map(accuracy, probes, by="step")
    accuracy.set_title("(a) Probe accuracy", fontsize=10, loc="left")
    heat_map(gap, select(table, metric="seen_gap"), by="step")
    gap.set_title("(b) Seen gap", fontsize=10, loc="left")
    peaks = pd.concat([chosen(rows) for _, rows in probes.groupby("step")])
    curve(best, peaks, "", BLUE, x="step", mark=False)
    curve(novelty, select(table, metric="generalization_score"), "", GREEN, x="step", mark=False)
    finish(best, "Probe accuracy", "(c) At each step's best level", legend=False)
    finish(novelty, "Generalization score", "(d) Samples that are no copies", legend=False)
    for ax in (best, novelty):
        ax.set(xscale="linear", xlabel="Training step")
    return figure


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    for where, rows in by_model(table):
        peak = chosen(probe_rows(rows))
        at_peak = select(rows, step=peak["step"].item())
        at_end = select(rows, step=rows["step"].max())
        memorized = lies_within(select(at_end, metric="generalization_score"), *MEMORIZED)
        gap_grows = exceeds(select(at_end, metric="seen_gap"), select(at_peak, metric="seen_gap"))
        yield Claim("The run ends memorized", where, memorized, rows)
        yield Claim("The probe peaks before the model memorizes", where, _peaks_early(at_peak, at_end), rows)
        yield Claim("The seen gap grows after the probe's peak", where, gap_grows, rows)


def _peaks_early(at_peak: pd.DataFrame, at_end: pd.DataFrame) -> Finding:
    """The chosen step is clearly better than the last, and its samples are still novel."""
    decline = exceeds(chosen(probe_rows(at_peak)), chosen(probe_rows(at_end)))
    novelty = lies_within(select(at_peak, metric="generalization_score"), *NOVEL)
    evidence = (
        f"step {at_peak['step'].iloc[0]:,} against the last: {decline.evidence}; "
        f"its generalization score: {novelty.evidence}"
    )
    return Finding(all_of([decline, novelty]).verdict, evidence)
