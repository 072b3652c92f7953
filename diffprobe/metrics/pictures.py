"""Pictures that a metric draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from torch import Tensor

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class PictureGrid:
    """`images` (rows, columns, C, H, W) in [-1, 1], with a name for each row and perhaps for each column.

    `legend` says what colours stand for; their red, green and blue run from 0 to 1.
    """

    images: Tensor
    rows: Sequence[str]
    columns: Sequence[str] = ()
    legend: Mapping[str, Colour] = field(default_factory=dict)
    caption: str = ""


Picture = Tensor | PictureGrid
