"""Which values are black and white."""

from collections.abc import Sequence

from diffprobe.errors import InputError

ValueRange = tuple[float, float]

_DARKEST_8_BITS = 32


def inferred_range(low: float, high: float, dtype: str, where: str) -> ValueRange:
    """For images of a numpy type whose values run from `low` to `high`, if those leave no doubt."""
    if dtype == "uint8" and (high == 0 or high >= _DARKEST_8_BITS):
        return 0, 255
    if low >= 0 and 64 <= high <= 255:
        return 0, 255
    if dtype in ("uint16", "int32") and low >= 0 and 16383 < high <= 65535:
        return 0, 65535
    if low >= -1e-3 and 0.25 <= high <= 1.001:
        return 0, 1
    if -1.001 <= low <= -0.75 and high <= 1.001:
        return -1, 1
    example = f"[{low:.5g}, {high:.5g}]"
    if "int" in dtype and low >= 0:
        example = f"[0, {2 ** int(high).bit_length() - 1}]"
    raise InputError(
        f"{where} has {dtype} images from {low:.5g} to {high:.5g}, which is not clearly 0 to 1, -1 to 1, 0 to 255 or "
        f"0 to 65535; give black and white, such as --data_args '{{value_range: {example}}}' "
        "(in fit, --data.value_range)"
    )


def checked_range(value_range: Sequence[float], low: float, high: float, where: str) -> ValueRange:
    """The range that the user gave, if it holds the values from `low` to `high`."""
    if len(value_range) != 2 or value_range[0] >= value_range[1]:
        raise InputError(f"value_range must be the values of black and white, not {value_range}")
    black, white = value_range
    rounding = (white - black) / 500
    if low < black - rounding or high > white + rounding:
        raise InputError(f"{where} has values from {low:.5g} to {high:.5g}, outside value_range {list(value_range)}")
    return black, white
