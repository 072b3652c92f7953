"""What the axes of a layer's output mean."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from diffprobe.errors import InputError


@dataclass(frozen=True)
class Layout:
    """The meaning of each axis of a layer's output.

    Attributes:
        axes: One letter an axis. B is the batch, C the channels, and any other letter runs over positions.
            BCHW is the usual map, BHWC a channels-last one, BTC tokens, BCT a Conv1d's output and BC a vector.
        leading: How many tokens come before those of the positions. The first of them is the class token.
        trailing: How many tokens come after those of the positions.
        grid: The height and width that the positions' tokens fill, row by row, if they stand for an image.
    """

    axes: str
    leading: int = 0
    trailing: int = 0
    grid: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if self.axes.count("B") != 1 or self.axes.count("C") != 1:
            raise InputError(f"a layout needs one B and one C, as in BCHW, BHWC, BTC or BCT, not {self.axes!r}")
        if not self.is_sequence and (self.leading or self.trailing or self.grid):
            raise InputError(f"only a layout of tokens, such as BTC, has extra tokens or a grid; {self.axes} has not")

    @property
    def is_vector(self) -> bool:
        return len(self.axes) == 2

    @property
    def is_sequence(self) -> bool:
        return len(self.axes) == 3

    @property
    def is_map(self) -> bool:
        """Whether its positions have a height and a width."""
        return len(self.axes) == 4 or self.grid is not None

    def scaled(self, own_size: Sequence[int], size: Sequence[int]) -> "Layout":
        """The layout for images of another height and width. Only a grid of tokens changes."""
        if self.grid is None:
            return self
        rows, columns = (cells * new / old for cells, new, old in zip(self.grid, size, own_size, strict=True))
        if not (rows.is_integer() and columns.is_integer()):
            raise InputError(f"that would be {rows:g} x {columns:g} tokens")
        return replace(self, grid=(int(rows), int(columns)))

    def positions(self, output: Tensor) -> Tensor:
        """A view of the output as (B, C, H, W), as (B, C, T) if its tokens fill no grid, or as (B, C)."""
        values = self._channels_first(output)
        if self.is_sequence:
            values = values[:, :, self.leading : values.shape[2] - self.trailing]
        if self.grid is None:
            return values
        if values.shape[2] != self.grid[0] * self.grid[1]:
            raise InputError(f"{values.shape[2]} tokens do not fill the grid {self.grid} of their layout")
        return values.unflatten(2, self.grid)

    def class_token(self, output: Tensor) -> Tensor:
        """A view of the first token, (B, C)."""
        return self._channels_first(output)[:, :, 0]

    def _channels_first(self, output: Tensor) -> Tensor:
        if output.ndim != len(self.axes):
            raise InputError(f"an output of shape {tuple(output.shape)} does not have the layout {self.axes}")
        return output.movedim((self.axes.index("B"), self.axes.index("C")), (0, 1))
