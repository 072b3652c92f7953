"""The one progress bar."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(total: int, label: str, unit: str, initial: int = 0, shown: bool = True) -> tqdm:
    """A bar with the time left. It stays hidden for short work and writes rarely to a log file."""
    return tqdm(
        total=total,
        initial=initial,
        desc=label,
        unit=unit,
        disable=not shown,
        delay=1,
        mininterval=0.2 if sys.stderr.isatty() else 10,
        smoothing=0.05,
        dynamic_ncols=True,
    )


class DelayedBar(tqdm):
    """For another library to draw with. It too stays hidden for short work, such as finding a download in the cache."""

    def __init__(self, *given: Any, name: str | None = None, **options: Any) -> None:
        super().__init__(*given, **options | {"delay": 1, "disable": None})  # None: on a terminal alone

    def display(self, *given: Any, **options: Any) -> bool:
        """tqdm's own delay does not hold for a change of the description."""
        return self.format_dict["elapsed"] >= self.delay and super().display(*given, **options)
