"""The named image sets."""

from typing import Any

from diffprobe.datamodules.base import DataModule, absolute


class CIFAR10(DataModule):
    """CIFAR-10.

    Args:
        root: Where it is, or is downloaded to. By default $DIFFPROBE_DATA, else the cache folder.
    """

    def __init__(self, root: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use("cifar10", root=absolute(root))


class CIFAR100(DataModule):
    """CIFAR-100.

    Args:
        root: As for CIFAR10.
        labels: `fine` for 100 classes or `coarse` for 20.
    """

    def __init__(self, root: str | None = None, labels: str = "fine", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use("cifar100", root=absolute(root), labels=labels)


class Flowers102(DataModule):
    """Flowers-102, by default at 64 x 64. The official training and validation splits train together.

    Args:
        root: As for CIFAR10.
    """

    def __init__(self, root: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use("flowers102", root=absolute(root))


class Digits(DataModule):
    """scikit-learn's 8 x 8 digits, which need no download. A fifth is the test split."""

    def __init__(self, flip: bool = False, **kwargs: Any) -> None:
        super().__init__(flip=flip, **kwargs)
        self.use("digits")
