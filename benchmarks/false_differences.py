"""How often `compare` finds a difference between two variants of three seeds. Run it with `make calibration`.

A test sample has one difficulty for all runs, a further one for each variant, and a last one for each run. Both
variants have the same true accuracy, unless there is a `gap`.
"""

import argparse

import numpy as np
import torch
from scipy.special import ndtri

from diffprobe.metrics.uncertainty import resampled_means
from diffprobe.results.differences import Seeds, difference

SEEDS = 3


def _variant(rng: np.random.Generator, shared: np.ndarray, accuracy: float, spread: float, own_share: float) -> Seeds:
    """`own_share` of the difficulty's variance that is not shared belongs to each run, and the rest to the variant."""
    of_variant = rng.standard_normal(len(shared))
    of_runs = rng.standard_normal((SEEDS, len(shared)))
    unshared = np.sqrt(1 - own_share) * of_variant + np.sqrt(own_share) * of_runs
    hits = 0.8 * shared + 0.6 * unshared < ndtri(rng.normal(accuracy, spread, (SEEDS, 1)))
    return Seeds(hits.mean(1), np.stack([resampled_means(torch.from_numpy(run)) for run in hits]))


def share_found(
    seed_spread: float,
    reference_spread: float | None = None,
    own_share: float = 0.5,
    count: int = 1000,
    gap: float = 0.0,
    trials: int = 4000,
) -> float:
    rng = np.random.default_rng(0)
    found = 0
    for _ in range(trials):
        shared = rng.standard_normal(count)
        reference = _variant(rng, shared, 0.7, seed_spread if reference_spread is None else reference_spread, own_share)
        found += difference(_variant(rng, shared, 0.7 + gap, seed_spread, own_share), reference).p_value() < 0.05
    return found / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000)
    trials = parser.parse_args().trials
    print("| Spread over seeds | The reference's | Seeds alike | Seeds unlike |\n|---|---|---|---|")
    for spread, of_reference in ((0, 0), (0.005, 0.005), (0.02, 0.02), (0.05, 0.05), (0.02, 0), (0.05, 0)):
        shares = [share_found(spread, of_reference, own_share, trials=trials) for own_share in (0.05, 0.9)]
        print(f"| {spread} | {of_reference} | {shares[0]:.1%} | {shares[1]:.1%} |", flush=True)


if __name__ == "__main__":
    main()
