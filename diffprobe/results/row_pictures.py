"""Of the pictures that metrics draw for their cells, those worth keeping."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from diffprobe.files import file_name
from diffprobe.metrics.pictures import Picture, PictureGrid
from diffprobe.results.pictures import mosaic
from diffprobe.results.store import Results
from diffprobe.results.summary import best_row
from diffprobe.results.table import Row, as_table, identity_columns, row_key, rows_like, variant_suffix


@dataclass(frozen=True)
class RowPicture:
    row: Row
    name: str
    picture: Picture


def chosen_pictures(pictures: Sequence[RowPicture], results: Results, first_model: str | None) -> dict[str, np.ndarray]:
    """By file name, uint8 (H, W, 3): those whose row is now the best of its series. `results` holds their rows.

    Where nothing chooses, the last one is kept. All models but the `first_model` add their name to the file's.
    """
    if not pictures:
        return {}
    table = results.table()
    same_series = identity_columns(table, without=("sigma", "layer"))
    cells = as_table(each.row for each in pictures).reindex(columns=table.columns)
    chosen = {}
    for each, (_, cell) in zip(pictures, cells.iterrows(), strict=True):
        rows = rows_like(table, cell, same_series)
        best = best_row(rows)
        if best is None or row_key(best.to_dict()) == row_key(each.row):
            chosen[each.name + _suffix(rows, table, first_model)] = each
    return {name: _drawn(each) for name, each in chosen.items()}


def _suffix(rows: pd.DataFrame, table: pd.DataFrame, first_model: str | None) -> str:
    own = rows.iloc[0]
    suffix = variant_suffix(rows, table)
    if own["input"] == "noisy":
        suffix = f"_noisy{suffix}"
    if own["model"] != first_model:
        suffix += f"_{file_name(own['model'])}"
    return suffix


def _drawn(each: RowPicture) -> np.ndarray:
    picture = each.picture
    if not isinstance(picture, PictureGrid):
        return mosaic(picture.flatten(0, 1), picture.shape[1])
    from diffprobe.results.grids import as_pixels, grid_figure

    return as_pixels(grid_figure(replace(picture, caption=f"{_caption(each.row)} {picture.caption}".strip())))


def _caption(row: Row) -> str:
    facts = [f"{row['model']} on {row['dataset']}"]
    if row["step"] is not None:
        facts.append(f"step {row['step']:,}")
    if row.get("layer"):
        facts.append(row["layer"])
    if row.get("sigma") is not None:
        facts.append(f"sigma {row['sigma']:.3g}, {row['input']} input")
    return f"{', '.join(facts)}. {row['label']}: {row['value']:.3f} [{row['ci_low']:.3f}, {row['ci_high']:.3f}]."
