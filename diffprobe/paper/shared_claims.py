"""The claims that several figures make."""

from collections.abc import Iterator

import pandas as pd

from diffprobe.paper.checks import Claim, exceeds, follows, has_shape, no_worse
from diffprobe.results.table import is_reference, select

LOW_NOISE = 0.11  # the levels up to t = 20 of a DDPM
MEMORIZED = (0, 0.2)  # ranges of the generalization score
NOVEL = (0.8, 1)


def by_model(table: pd.DataFrame, also: str | None = None) -> Iterator[tuple[str, pd.DataFrame]]:
    """The rows of each model on each data set, with words for the two. Of the references, only `also` counts."""
    models = table[~is_reference(table) | (table["model"] == also)]
    for (dataset, model), rows in models.groupby(["dataset", "model"], sort=False):
        yield f"{model}, {dataset}", rows


def probe_rows(table: pd.DataFrame, kind: str = "clean") -> pd.DataFrame:
    return select(table, metric="probe_accuracy", input=kind)


def smallest_and_largest_subset(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    sizes = table["subset_size"]
    return table[sizes == sizes.min()], table[sizes == sizes.max()]


def curves_peak_together(table: pd.DataFrame) -> Iterator[Claim]:
    for where, rows in by_model(table):
        probe = probe_rows(rows)
        if len(probe) > 2:
            yield Claim("Probe accuracy is unimodal", where, has_shape(probe), rows)
        for metric in ("posterior_accuracy", "csnr"):
            follower = select(rows, metric=metric)
            if len(follower):
                text = f"{follower['label'].iloc[0]} follows probe accuracy"
                yield Claim(text, where, follows(follower, probe), rows)


def csnr_peaks(table: pd.DataFrame) -> Iterator[Claim]:
    for where, rows in by_model(table, also="theory/optimal_posterior"):
        yield Claim("CSNR is unimodal", where, has_shape(select(rows, metric="csnr")), rows)


def clean_input_suffices(table: pd.DataFrame) -> Iterator[Claim]:
    for where, rows in by_model(table):
        noisy = probe_rows(rows, "noisy")
        if len(noisy):
            yield Claim("Clean input is no worse than noisy", where, no_worse(probe_rows(rows), noisy), rows)


def diffusion_beats_daes(table: pd.DataFrame, diffusion_model: str) -> Claim:
    """For the rows of one data set."""
    daes = probe_rows(select(table, model="dae"))
    diffusion = probe_rows(select(table, model=diffusion_model))
    finding = exceeds(diffusion, daes[daes["sigma"] <= LOW_NOISE])
    return Claim("Diffusion beats DAEs at low noise", table["dataset"].iloc[0], finding, diffusion)
