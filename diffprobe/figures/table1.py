"""Table 1: remedies for the DAE at the lowest noise level, beside the paper's numbers."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.figures.names import TABLE1
from diffprobe.figures.style import panels


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    rows = table.set_index("model").loc[list(TABLE1)]
    caption = f"NCSN++ on {rows['dataset'].iloc[0]} at sigma 0.002, {rows['n'].iloc[0]:,} test samples, 95% intervals."
    figure, (ax,) = panels(1, 1, caption, (6.4, 2.1))
    cells = [
        [
            name,
            f"{100 * TABLE1[name]:.1f}",
            f"{100 * row['value']:.1f}",
            f"{100 * row['ci_low']:.1f} to {100 * row['ci_high']:.1f}",
        ]
        for name, row in rows.iterrows()
    ]
    header = ["Modification", "Paper (%)", "Measured (%)", "Interval"]
    grid = ax.table(
        cells, colLabels=header, colWidths=[0.38, 0.18, 0.22, 0.22], cellLoc="left", colLoc="left", bbox=(0, 0, 1, 1)
    )
    for (row, _), cell in grid.get_celld().items():
        cell.visible_edges = "TB" if row == 0 else "B" * (row == len(cells))
    ax.set_axis_off()
    return figure
