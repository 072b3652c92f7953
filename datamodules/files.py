"""The user's own data."""

from pathlib import Path
from typing import Any

from diffprobe.datamodules.base import DataModule, absolute


class ImageFolder(DataModule):
    """Class folders, with or without train, val and test folders above them, or a flat unlabelled folder.

    Args:
        path: The folder.
        channels: 3 for colour, 1 for greyscale.
    """

    def __init__(self, path: str | Path, channels: int = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use("folder", path=absolute(path), channels=channels)


class Arrays(DataModule):
    """An .npz with train_images, train_labels, test_images, test_labels, or x_train, y_train, x_test, y_test.

    Args:
        path: The file.
        value_range: The values of black and white, if they are not 0 and 1, -1 and 1, or 0 and 255.
    """

    def __init__(self, path: str | Path, value_range: list[float] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use("npz", path=absolute(path), value_range=value_range)
