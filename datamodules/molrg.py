"""The paper's synthetic data."""

from typing import Any

from diffprobe.datamodules.base import DataModule


class MoLRG(DataModule):
    """A noisy mixture of low-rank Gaussians.

    Args:
        n: The ambient dimension.
        d: The dimension of each class's subspace.
        classes: K, the number of classes.
        delta: The standard deviation outside a class's subspace.
        train_size: Training samples.
        test_size: Samples in each test set.
        test_sets: Test sets, each from its own seed. A metric is taken over all of them.
        seed: Draws the subspaces and the samples, apart from the run's seed.
    """

    def __init__(
        self,
        n: int = 10,
        d: int = 1,
        classes: int = 3,
        delta: float = 0.2,
        train_size: int = 6000,
        test_size: int = 6000,
        test_sets: int = 5,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        sizes = {"train_size": train_size, "test_size": test_size, "test_sets": test_sets}
        self.use("molrg", n=n, d=d, classes=classes, delta=delta, seed=seed, **sizes)
