"""The tests that turn rows of results into verdicts. Each uses 95% intervals from paired replicates."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from diffprobe.errors import InputError
from diffprobe.metrics.uncertainty import Z95
from diffprobe.results.shapes import Curve
from diffprobe.results.summary import curve_of, replicates_of, reported_row

REPRODUCED = "reproduced"
NOT_REPRODUCED = "not reproduced"
INCONCLUSIVE = "inconclusive"
NOT_TESTED = "not tested at this scale"
TOLERATED_LOSS = 0.01  # "no worse" allows one point of accuracy
TRACKING_FACTOR = 1.5


@dataclass(frozen=True)
class Finding:
    verdict: str
    evidence: str


@dataclass(frozen=True)
class Claim:
    """A sentence, the model or data that it was tested on, and the outcome.

    `rests_on` has rows of the model that must have learned for the outcome to count. See `controls`.
    """

    text: str
    tested_on: str
    finding: Finding
    rests_on: pd.DataFrame | None = field(default=None, compare=False, repr=False)


def _verdict(holds: bool, fails: bool) -> str:
    if fails:
        return NOT_REPRODUCED
    return REPRODUCED if holds else INCONCLUSIVE


def chosen(rows: pd.DataFrame) -> pd.DataFrame:
    """The row that validation prefers, with no level, so that it can be compared with another's."""
    best = rows.iloc[0] if len(rows) == 1 else reported_row(rows)
    if best is None:
        raise InputError(f"no score chooses among the levels of {rows['model'].iloc[0]}; give more test samples")
    return pd.DataFrame([best]).assign(sigma=0.0)


def has_shape(rows: pd.DataFrame, shape: str = "unimodal") -> Finding:
    curve = curve_of(rows)
    values = rows["value"].to_numpy()
    peak = f"{values[curve.peak]:.4g} at sigma {rows['sigma'].iloc[curve.peak]:.3g}"
    evidence = f"{curve.shape}: starts at {values[0]:.4g}, highest {peak}, ends at {values[-1]:.4g}"
    return Finding(_verdict(holds=curve.shape == shape, fails=curve.shape not in (shape, "inconclusive")), evidence)


def follows(rows: pd.DataFrame, leader: pd.DataFrame) -> Finding:
    """Both curves are unimodal, and the ranges that hold their peaks overlap or are neighbours."""
    own = curve_of(rows)
    other = curve_of(leader)
    shapes = {own.shape, other.shape}
    peaks_are_apart = max(own.first - other.last, other.first - own.last) > 1
    has_another_shape = bool(shapes - {"unimodal", "inconclusive"})
    verdict = _verdict(holds=shapes == {"unimodal"}, fails=peaks_are_apart or has_another_shape)
    return Finding(verdict, f"{_peak_text(own, rows)}; the probe is {_peak_text(other, leader)}")


def _peak_text(curve: Curve, rows: pd.DataFrame) -> str:
    return f"{curve.shape}, peak {rows['sigma'].iloc[curve.first]:.3g} to {rows['sigma'].iloc[curve.last]:.3g}"


def _differences(a: pd.DataFrame, b: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """a - b at the levels that both have: values (L,) and replicates (L, R)."""
    both = a.merge(b, on="sigma", suffixes=("_a", "_b"))
    replicates = replicates_of(both, "replicates_a") - replicates_of(both, "replicates_b")
    return (both["value_a"] - both["value_b"]).to_numpy(), replicates


def exceeds(a: pd.DataFrame, b: pd.DataFrame, by: float = 0.0) -> Finding:
    """The mean of a - b over their shared levels is above `by`."""
    values, replicates = _differences(a, b)
    mean = values.mean()
    margin = Z95 * replicates.mean(0).std(ddof=1)
    evidence = f"difference {mean:+.3g} [{mean - margin:+.3g}, {mean + margin:+.3g}]"
    return Finding(_verdict(holds=mean - margin > by, fails=mean + margin < by), evidence)


def no_worse(a: pd.DataFrame, b: pd.DataFrame) -> Finding:
    """a loses less than a point to b on average, and at no level clearly more."""
    values, replicates = _differences(a, b)
    on_average = exceeds(a, b, -TOLERATED_LOSS)
    is_clearly_worse = values + Z95 * replicates.std(1, ddof=1) < -TOLERATED_LOSS
    verdict = NOT_REPRODUCED if is_clearly_worse.any() else on_average.verdict
    return Finding(verdict, f"mean {on_average.evidence}; lowest {values.min():+.3g}")


def tracks(theory: pd.DataFrame, measured: pd.DataFrame) -> Finding:
    """At every level, the theory lies within a factor of the measurement."""
    values = theory["value"].to_numpy()
    low = measured["ci_low"].to_numpy()
    high = measured["ci_high"].to_numpy()
    holds = ((values <= TRACKING_FACTOR * low) & (values >= high / TRACKING_FACTOR)).all()
    fails = ((values > TRACKING_FACTOR * high) | (values < low / TRACKING_FACTOR)).any()
    ratios = values / measured["value"].to_numpy()
    worst = np.abs(np.log(ratios)).argmax()
    evidence = f"worst ratio {ratios[worst]:.3g}, at sigma {theory['sigma'].iloc[worst]:.3g}"
    return Finding(_verdict(holds, fails), evidence)


def lies_within(rows: pd.DataFrame, low: float, high: float) -> Finding:
    row = rows.iloc[0]
    holds = low <= row["ci_low"] and row["ci_high"] <= high
    fails = row["ci_high"] < low or row["ci_low"] > high
    if pd.notna(row["note"]):  # the value does not mean what the claim takes it to
        return Finding(INCONCLUSIVE, row["note"])
    return Finding(_verdict(holds, fails), f"{row['value']:.3f} [{row['ci_low']:.3f}, {row['ci_high']:.3f}]")


def all_of(findings: list[Finding]) -> Finding:
    verdicts = [finding.verdict for finding in findings]
    evidence = f"{verdicts.count(REPRODUCED)} of {len(verdicts)} steps hold, {verdicts.count(NOT_REPRODUCED)} reversed"
    return Finding(_verdict(holds=set(verdicts) == {REPRODUCED}, fails=NOT_REPRODUCED in verdicts), evidence)
