"""The one progress bar."""

import sys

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
