"""The tests that turn rows of results into verdicts. Each uses 95% intervals from paired replicates."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from diffprobe.evaluation.summary import best_row, curve_of
from diffprobe.metrics.uncertainty import Z95

REPRODUCED, NOT_REPRODUCED, INCONCLUSIVE = "reproduced", "not reproduced", "inconclusive"
TOLERATED_LOSS = 0.01  # "no worse" allows one point of accuracy
TRACKING_FACTOR = 1.5


@dataclass(frozen=True)
class Finding:
    verdict: str
    evidence: str


def _verdict(holds: bool, fails: bool) -> str:
    return NOT_REPRODUCED if fails else REPRODUCED if holds else INCONCLUSIVE


def chosen(rows: pd.DataFrame) -> pd.DataFrame:
    """The row that validation prefers, with no level, so that it can be compared with another's."""
    best = best_row(rows)
    return (rows.iloc[:1] if best is None else rows.loc[[best.name]]).assign(sigma=0.0)


def has_shape(rows: pd.DataFrame, shape: str = "unimodal") -> Finding:
    curve, values = curve_of(rows), rows["value"].to_numpy()
    peak = f"{values[curve.peak]:.4g} at sigma {rows['sigma'].iloc[curve.peak]:.3g}"
    evidence = f"{curve.shape}: starts at {values[0]:.4g}, highest {peak}, ends at {values[-1]:.4g}"
    return Finding(_verdict(curve.shape == shape, curve.shape not in (shape, "inconclusive")), evidence)


def follows(rows: pd.DataFrame, leader: pd.DataFrame) -> Finding:
    """Both curves are unimodal, and the ranges that hold their peaks overlap or are neighbours."""
    own, other = curve_of(rows), curve_of(leader)
    shapes, apart = {own.shape, other.shape}, max(own.first - other.last, other.first - own.last) > 1
    where = [
        f"{c.shape}, peak {rows['sigma'].iloc[c.first]:.3g} to {rows['sigma'].iloc[c.last]:.3g}" for c in (own, other)
    ]
    fails = apart or bool(shapes - {"unimodal", "inconclusive"})
    return Finding(_verdict(shapes == {"unimodal"}, fails), f"{where[0]}; the probe is {where[1]}")


def _differences(a: pd.DataFrame, b: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """a - b at the levels that both have: values (L,) and replicates (L, R)."""
    both = a.merge(b, on="sigma")
    replicates = np.stack(list(both["replicates_x"])) - np.stack(list(both["replicates_y"]))
    return (both["value_x"] - both["value_y"]).to_numpy(), replicates


def exceeds(a: pd.DataFrame, b: pd.DataFrame, by: float = 0.0) -> Finding:
    """The mean of a - b over their shared levels is above `by`."""
    values, replicates = _differences(a, b)
    mean, margin = values.mean(), Z95 * replicates.mean(0).std(ddof=1)
    evidence = f"difference {mean:+.3g} [{mean - margin:+.3g}, {mean + margin:+.3g}]"
    return Finding(_verdict(mean - margin > by, mean + margin < by), evidence)


def no_worse(a: pd.DataFrame, b: pd.DataFrame) -> Finding:
    """a loses less than a point to b on average, and at no level clearly more."""
    values, replicates = _differences(a, b)
    mean, clearly_worse = (exceeds(a, b, -TOLERATED_LOSS), values + Z95 * replicates.std(1, ddof=1) < -TOLERATED_LOSS)
    verdict = NOT_REPRODUCED if clearly_worse.any() else mean.verdict
    return Finding(verdict, f"mean {mean.evidence}; lowest {values.min():+.3g}")


def tracks(theory: pd.DataFrame, measured: pd.DataFrame) -> Finding:
    """At every level, the theory lies within a factor of the measurement."""
    values = theory["value"].to_numpy()
    low, high = (measured[end].to_numpy() for end in ("ci_low", "ci_high"))
    holds = ((values <= TRACKING_FACTOR * low) & (values >= high / TRACKING_FACTOR)).all()
    fails = ((values > TRACKING_FACTOR * high) | (values < low / TRACKING_FACTOR)).any()
    ratios = values / measured["value"].to_numpy()
    worst = np.abs(np.log(ratios)).argmax()
    return Finding(
        _verdict(holds, fails), f"worst ratio {ratios[worst]:.3g}, at sigma {theory['sigma'].iloc[worst]:.3g}"
    )


def lies_within(rows: pd.DataFrame, low: float, high: float) -> Finding:
    row = rows.iloc[0]
    verdict = _verdict(low <= row["ci_low"] and row["ci_high"] <= high, row["ci_high"] < low or row["ci_low"] > high)
    return Finding(verdict, f"{row['value']:.3f} [{row['ci_low']:.3f}, {row['ci_high']:.3f}]")


def all_of(findings: list[Finding]) -> Finding:
    verdicts = [finding.verdict for finding in findings]
    evidence = f"{verdicts.count(REPRODUCED)} of {len(verdicts)} steps hold, {verdicts.count(NOT_REPRODUCED)} reversed"
    return Finding(_verdict(set(verdicts) == {REPRODUCED}, NOT_REPRODUCED in verdicts), evidence)
