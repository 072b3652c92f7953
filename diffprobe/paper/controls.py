"""Whether a model has learned enough for a claim to be tested on it.

A control measures the model, its untrained twin and raw pixels at one level that is fixed beforehand. Its rows have
the model's name in the column `control_of`. A figure's `draw` and `claims` do not see them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from diffprobe.paper.checks import NOT_TESTED, REPRODUCED, Claim, Finding, all_of, exceeds
from diffprobe.paper.jobs import CONTROL_OF, Source
from diffprobe.results.table import is_reference, select

LEARNED = "The model beats its untrained twin and raw pixels"
_LEVEL = {"sigmas": 0.06, "timesteps": 10}  # or the nearest that the source has
_SAMPLES = ("data", "data_args", "resolution", "probe_size", "test_size", "seed")


def control(source: Source) -> Source:
    """The control of a sweep's model. The sweep must list its levels."""
    own = source.options or {}
    options: dict[str, Any] = {name: own[name] for name in _SAMPLES if name in own}
    for name, wanted in _LEVEL.items():
        if own.get(name):
            options[name] = [_nearest(own[name], wanted)]
    options["baselines"] = ["untrained", "pixels"]
    return replace(source, label=f"{source.label}-control", options=options, is_control=True)


def with_controls(sources: list[Source]) -> list[Source]:
    return [*sources, *map(control, sources)]


def _nearest(levels: list[float], wanted: float) -> float:
    return min(levels, key=lambda level: abs(level - wanted))


def judged_beside(peer: pd.DataFrame, claims: Iterable[Claim]) -> Iterator[Claim]:
    """For claims about a model that is meant to fail. `peer` has the rows of a healthy one with the same budget."""
    for claim in claims:
        yield replace(claim, rests_on=peer)


def without_controls(table: pd.DataFrame) -> pd.DataFrame:
    return table[table[CONTROL_OF].isna()].drop(columns=CONTROL_OF) if CONTROL_OF in table else table


def controlled(claims: Iterable[Claim], table: pd.DataFrame) -> list[Claim]:
    """The outcome of each control, and then the claims. One whose model fails its control is not tested."""
    controls = table.groupby(["dataset", CONTROL_OF], sort=False) if CONTROL_OF in table else []
    learning = {subject: _has_learned(rows) for subject, rows in controls}
    found = [Claim(LEARNED, f"{model}, {dataset}", finding) for (dataset, model), finding in learning.items()]
    unlearned = {subject for subject, finding in learning.items() if finding.verdict != REPRODUCED}
    for claim in claims:
        failed = [model for dataset, model in _subjects(claim) if (dataset, model) in unlearned]
        if failed:
            reason = f"{failed[0]} does not clearly beat its untrained twin and raw pixels"
            found.append(replace(claim, finding=Finding(NOT_TESTED, reason)))
        else:
            found.append(claim)
    return found


def _subjects(claim: Claim) -> list[tuple[str, str]]:
    """The data sets and models that a claim rests on."""
    if claim.rests_on is None:
        return []
    return list(claim.rests_on[["dataset", "model"]].drop_duplicates().itertuples(index=False, name=None))


def _has_learned(rows: pd.DataFrame) -> Finding:
    sigma = rows["sigma"].max()
    rows = rows.assign(sigma=sigma)  # raw pixels have no level
    trained = rows[~is_reference(rows)]
    untrained = select(rows, model="baseline/untrained")
    pixels = select(rows, model="baseline/pixels")
    verdict = all_of([exceeds(trained, untrained), exceeds(trained, pixels)]).verdict
    own, twin, raw = (f"{each['value'].item():.3f}" for each in (trained, untrained, pixels))
    return Finding(verdict, f"{own} at sigma {sigma:.3g}; untrained {twin}, pixels {raw}")
