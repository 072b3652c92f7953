"""The user's own data."""

from pathlib import Path
from typing import Any

from diffprobe.datamodules.base import DataModule, absolute
from diffprobe.datasets.masks import IGNORED


class ImageFolder(DataModule):
    """Images in class folders, with a file of labels, with masks, or with none; with or without split folders.

    Args:
        path: The folder, a zip archive of it, or a file of labels that lies above its images.
        channels: 3 for colour, 1 for greyscale.
        value_range: The values of black and white, if they are not 0 and 1, 255 or 65535.
        labels: `folders` to take the first level of folders as classes, or `none`. By default it is inferred.
        label_column: The column of a file of labels, if it has several that could be meant.
        keep_copies: Treat equal images as different samples, also across splits.
        ignore: The values in masks that are no class.
    """

    def __init__(
        self,
        path: str | Path,
        channels: int = 3,
        value_range: list[float] | None = None,
        labels: str = "auto",
        label_column: str | None = None,
        keep_copies: bool = False,
        ignore: int | list[int] | None = IGNORED,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        choices = {"labels": labels, "label_column": label_column, "keep_copies": keep_copies, "ignore": ignore}
        self.use("folder", path=absolute(path), channels=channels, value_range=value_range, **choices)


class Arrays(DataModule):
    """An .npz with train_images and train_labels, or x_train and y_train, and perhaps the same for val and test.

    Args:
        path: The file.
        value_range: The values of black and white, if they are not 0 and 1, -1 and 1, or 0 and 255.
        keep_copies: Treat equal samples as different ones, also across splits.
        ignore: The values in train_masks and the other masks that are no class.
    """

    def __init__(
        self,
        path: str | Path,
        value_range: list[float] | None = None,
        keep_copies: bool = False,
        ignore: int | list[int] | None = IGNORED,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.use("npz", path=absolute(path), value_range=value_range, keep_copies=keep_copies, ignore=ignore)
