"""The paper's claims, figure by figure, as checks on the results."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import pandas as pd

from diffprobe.evaluation.summary import select
from diffprobe.experiments.checks import (
    Finding,
    all_of,
    chosen,
    exceeds,
    follows,
    has_shape,
    lies_within,
    no_worse,
    tracks,
)
from diffprobe.figures.names import TABLE1

LOW_NOISE = 0.11  # the levels up to t = 20 of a DDPM
Claims = Iterator[tuple[str, str, Finding]]  # the claim, where it was tested, and the outcome


def _models(table: pd.DataFrame, closed_forms: bool = False) -> Iterator[tuple[str, pd.DataFrame]]:
    for (dataset, model), rows in table.groupby(["dataset", "model"], sort=False):
        if not model.startswith(("baseline/", "theory/")) or (closed_forms and model == "theory/optimal_posterior"):
            yield f"{model}, {dataset}", rows


def _probe(rows: pd.DataFrame, kind: str = "clean") -> pd.DataFrame:
    return select(rows, metric="probe_accuracy", input=kind)


def curves(table: pd.DataFrame) -> Claims:
    for where, rows in _models(table):
        if len(_probe(rows)) > 2:
            yield "Probe accuracy is unimodal", where, has_shape(_probe(rows))
        for metric, name in (("posterior_accuracy", "Posterior accuracy"), ("csnr", "CSNR")):
            if len(other := select(rows, metric=metric)):
                yield f"{name} follows probe accuracy", where, follows(other, _probe(rows))


def csnr_peaks(table: pd.DataFrame) -> Claims:
    for where, rows in _models(table, closed_forms=True):
        yield "CSNR is unimodal", where, has_shape(select(rows, metric="csnr"))


def clean_input(table: pd.DataFrame) -> Claims:
    for where, rows in _models(table):
        if len(noisy := _probe(rows, "noisy")):
            yield "Clean input is no worse than noisy", where, no_worse(_probe(rows), noisy)


def weight_sharing(table: pd.DataFrame) -> Claims:
    for dataset, rows in table.groupby("dataset", sort=False):
        dae, shared = select(rows, model="dae"), rows[rows["model"].str.match("diffusion|ddpm$")]
        low = _probe(dae[dae["sigma"] <= LOW_NOISE])
        yield "Diffusion beats DAEs at low noise", dataset, exceeds(_probe(shared), low)
        swd, cka = (select(dae[dae["sigma"] != 0.06], metric=metric) for metric in ("swd", "cka"))
        if len(swd):
            yield "Diffusion features move less, by SWD", dataset, exceeds(swd, select(shared, metric="swd"))
            yield "Diffusion features move less, by CKA", dataset, exceeds(select(shared, metric="cka"), cka)


def _extremes(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    for where, rows in _models(table):
        sizes = rows["subset_size"]
        yield where, rows[sizes == sizes.min()], rows[sizes == sizes.max()]


def memorization(table: pd.DataFrame) -> Claims:
    for where, small, large in _extremes(table):
        yield (
            "The smallest subset is memorized",
            where,
            lies_within(select(small, metric="generalization_score"), 0, 0.2),
        )
        yield (
            "The largest subset generalizes",
            where,
            lies_within(select(large, metric="generalization_score"), 0.8, 1),
        )
        yield ("The largest subset has the better peak", where, exceeds(chosen(_probe(large)), chosen(_probe(small))))


def flattening(table: pd.DataFrame) -> Claims:
    for where, small, large in _extremes(table):
        yield "The smallest subset's curve is flat", where, has_shape(_probe(small), "flat")
        yield "The largest subset's curve is unimodal", where, has_shape(_probe(large))


def theorem(table: pd.DataFrame) -> Claims:
    for dataset, rows in table.groupby("dataset", sort=False):
        pair = (select(rows, model=f"theory/{name}", metric="csnr") for name in ("theorem1", "optimal_posterior"))
        yield "Theorem 1 tracks the exact CSNR", dataset, tracks(*pair)


def remedies(table: pd.DataFrame) -> Claims:
    vanilla, *_ = rows = [select(table, model=name) for name in TABLE1]
    for name, variant in list(zip(TABLE1, rows, strict=True))[1:]:
        yield "It beats the vanilla DAE", name, exceeds(variant, vanilla)
    yield "Each row beats the one before", "all six", all_of([exceeds(b, a) for a, b in pairwise(rows)])


def ensembles(table: pd.DataFrame) -> Claims:
    for where, rows in _models(table):
        together = chosen(select(rows, metric="ensemble_accuracy"))
        yield "An ensemble beats the best single level", where, exceeds(together, chosen(_probe(rows)))


CLAIMS: dict[str, tuple[Callable[[pd.DataFrame], Claims], ...]] = {
    "fig1": (curves, clean_input),
    "fig2": (memorization,),
    "fig3": (csnr_peaks,),
    "fig4": (curves, csnr_peaks, weight_sharing),
    "fig5": (curves, weight_sharing),
    "fig6": (weight_sharing,),
    "fig7": (flattening,),
    "fig8": (clean_input,),
    "fig9": (theorem,),
    "table1": (remedies,),
    "ensemble": (ensembles,),
}


def verdicts(name: str, table: pd.DataFrame) -> pd.DataFrame:
    claims = (claim for check in CLAIMS.get(name, ()) for claim in check(table))
    lines = [(claim, where, finding.verdict, finding.evidence) for claim, where, finding in claims]
    return pd.DataFrame(lines, columns=["claim", "tested_on", "verdict", "evidence"])
