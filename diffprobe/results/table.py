"""The results table: one row for each number, and a column for everything in which two numbers can differ.

The identity is open. Every column that is no finding belongs to it, including those that a metric adds for its
options. An empty cell counts as an absent one, so a new column leaves older rows as they are.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from diffprobe.files import digest, distinct_ending, file_name
from diffprobe.metrics import Estimate, Metric, Score

Row = dict[str, Any]

COLUMNS = {
    "model": "str",
    "dataset": "str",
    "subset_size": "Int64",
    "seed": "Int64",
    "step": "Int64",
    "sigma": "float64",
    "timestep": "float64",
    "layer": "str",
    "input": "str",
    "metric": "str",
    "value": "float64",
    "ci_low": "float64",
    "ci_high": "float64",
    "validation": "float64",
    "n": "Int64",
    "probe_c": "float64",
    "readout": "str",
    "condition": "str",
    "precision": "str",
    "probe_size": "Int64",
    "test_size": "Int64",
    "shots": "Int64",
    "label_noise": "float64",
    "label": "str",
    "better": "str",
    "unit": "str",
    "split": "str",
    "chosen_on": "str",
    "validation_n": "Int64",
    "chosen_value": "float64",
    "chosen_ci_low": "float64",
    "chosen_ci_high": "float64",
    "chosen_n": "Int64",
    "revision": "Int64",
    "note": "str",
}
# What a chosen cell reports in place of these columns, where a part of the test split chose it.
IF_CHOSEN = {name: f"chosen_{name}" for name in ("value", "ci_low", "ci_high", "n", "replicates")}
# In memory, a row also has its bootstrap replicates and, if it was just computed, those of its validation.
REPLICATE_COLUMNS = ["replicates", "chosen_replicates", "validation_replicates"]
FINDINGS = [
    *("timestep", "value", "ci_low", "ci_high", "validation", "n", "probe_c"),
    *("label", "better", "unit", "split", "revision", "note"),
    *("chosen_on", "validation_n", "chosen_value", "chosen_ci_low", "chosen_ci_high", "chosen_n"),
    *REPLICATE_COLUMNS,
]
# The column of a row that won a search: how many cells it was chosen from.
SEARCHED = "searched"
REFERENCE_PREFIXES = ("baseline/", "theory/")
_NUMBER_TYPES = {name: kind for name, kind in COLUMNS.items() if kind != "str"}
_AXES = ("model", "metric", "input", "step", "sigma", "layer")
_SAMPLES = ("dataset", "probe_size", "test_size", "shots", "label_noise")
_TAKEN_NAMES = {*COLUMNS, *REPLICATE_COLUMNS, SEARCHED, "folder", "grid", "resolution", "weights", "shape"}


def is_part(column: str) -> bool:
    """Whether a column holds one of the numbers behind a value, such as `iou/sky`."""
    return "/" in column


def is_finding(column: str) -> bool:
    return column in FINDINGS or is_part(column)


def metric_columns(metric: Metric) -> Row:
    """Its name and options, and what plots and summaries must know when the object is gone."""
    columns: Row = {
        "metric": metric.name,
        "label": metric.label or metric.name,
        "better": "lower" if metric.lower_is_better else "higher",
        "unit": "share" if metric.is_share else None,
        "split": metric.split,
        "revision": metric.revision,
    }
    for name, value in metric.options().items():
        columns[f"{metric.name}_{name}" if name in _TAKEN_NAMES else name] = value
    return columns


def score_columns(score: Score) -> Row:
    columns = _estimate_columns(score.estimate)
    columns |= {"probe_c": score.probe_c, "chosen_on": score.chosen_on, "note": score.note} | score.parts
    if score.validation is not None:
        columns["validation"] = score.validation.value
        columns["validation_n"] = score.validation.count
        columns["validation_replicates"] = score.validation.replicates
    if score.if_chosen is not None:
        columns |= {IF_CHOSEN[name]: cell for name, cell in _estimate_columns(score.if_chosen).items()}
    return columns


def _estimate_columns(estimate: Estimate) -> Row:
    return {
        "value": estimate.value,
        "ci_low": estimate.low,
        "ci_high": estimate.high,
        "n": estimate.count,
        "replicates": estimate.replicates.astype(np.float32),
    }


def has_replicates(row: Row) -> bool:
    """They are lost with bootstrap.npz, and for a row that was edited by hand."""
    return isinstance(row.get("replicates"), np.ndarray)


def grid_cell(sigmas: Iterable[float | None]) -> str:
    """The `grid` column of a number that depends on all the levels of its sweep."""
    return " ".join(f"{sigma:.4g}" for sigma in sigmas if sigma is not None)


def cell_text(cell: Any) -> str:
    """A cell as text, the same before and after it has been stored."""
    if isinstance(cell, str):
        return cell
    return "" if pd.isna(cell) else f"{float(cell):.12g}"


def parsed_cell(cell: Any) -> Any:
    """For the columns whose type is not known: text becomes a number if that is how the number is written."""
    if not isinstance(cell, str):
        return cell
    for kind in (int, float):
        try:
            number = kind(cell)
        except ValueError:
            continue
        if str(number) == cell and np.isfinite(float(number)):
            return number
    return cell


def row_key(row: Row) -> str:
    """Names a row's identity."""
    identity = {}
    for name, cell in row.items():
        if not is_finding(name):
            text = cell_text(cell if name in COLUMNS else parsed_cell(cell))
            if text:
                identity[name] = text
    return digest(identity)[:16]


def as_table(rows: Iterable[Row]) -> pd.DataFrame:
    """The fixed columns, then those that the rows add, then the replicates."""
    rows = list(rows)
    fixed = [*COLUMNS, *REPLICATE_COLUMNS]
    added = [name for name in dict.fromkeys(name for row in rows for name in row) if name not in fixed]
    names = [*COLUMNS, *added, *REPLICATE_COLUMNS]
    grid = pd.DataFrame(rows, columns=names, dtype=object).to_numpy()
    is_empty = pd.isna(grid)
    grid = np.where(is_empty, np.nan, grid)  # as an empty cell is when read from a file
    columns = {}
    for name, cells, is_unused in zip(names, grid.T, is_empty.all(0), strict=True):
        if name not in added:
            columns[name] = pd.Series(cells, dtype=_NUMBER_TYPES.get(name, object))
        elif not is_unused:
            columns[name] = _added_column([parsed_cell(cell) for cell in cells])
    return pd.DataFrame(columns)


def _added_column(cells: list[Any]) -> pd.Series:
    """Its type is not declared, so the cells tell it."""
    if all(isinstance(cell, int) or pd.isna(cell) for cell in cells):
        return pd.Series(cells, dtype=object).astype("Int64")
    return pd.Series(cells)


def without_replicates(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns=REPLICATE_COLUMNS)


def identity_columns(table: pd.DataFrame, without: Sequence[str] = ()) -> list[str]:
    return [name for name in table.columns if not is_finding(name) and name not in without]


def is_reference(table: pd.DataFrame) -> pd.Series:
    """Which rows are a baseline's or the theory's."""
    return table["model"].str.startswith(REFERENCE_PREFIXES)


def lower_is_better(rows: pd.DataFrame) -> bool:
    return rows["better"].iloc[0] == "lower"


def is_share(rows: pd.DataFrame) -> bool:
    return cell_text(rows["unit"].iloc[0]) == "share"


def select(table: pd.DataFrame, **wanted: object) -> pd.DataFrame:
    """The rows with these values, by sigma."""
    for column, value in wanted.items():
        table = table[table[column] == value]
    return table.sort_values("sigma", kind="stable")


def rows_like(table: pd.DataFrame, row: pd.Series, columns: Sequence[str]) -> pd.DataFrame:
    """The rows that agree with `row` in some columns, where two empty cells agree."""
    for column in columns:
        table = table[table[column].isna() if pd.isna(row[column]) else table[column] == row[column]]
    return table


def series(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """The groups of rows that differ only in their level and layer, each by sigma."""
    shared = [*identity_columns(table, without=("sigma", "layer")), "revision"]
    for _, rows in table.groupby(shared, dropna=False, sort=False):
        yield rows.sort_values("sigma", kind="stable")


def latest(table: pd.DataFrame) -> pd.DataFrame:
    """Each metric of each model at its last training step."""
    step = table["step"].fillna(-1)
    owners = [table[name] for name in ("model", "dataset", "subset_size", "seed", "input", "metric")]
    return table[step == step.groupby(owners, dropna=False).transform("max")]


def named_by_folder(table: pd.DataFrame) -> pd.DataFrame:
    """Without the column that `read_results` adds. Models of one name in several folders take their folder's."""
    if "folder" not in table.columns:
        return table
    names = {}
    for model, folders in table.groupby("model")["folder"].unique().items():
        for folder in folders:
            ending = distinct_ending(folder, folders)
            names[model, folder] = f"{model} ({ending})" if len(folders) > 1 else model
    models = [names[owner] for owner in zip(table["model"], table["folder"], strict=True)]
    return table.assign(model=models).drop(columns="folder")


def has_history(table: pd.DataFrame) -> bool:
    """Whether any model has rows of several training steps."""
    return bool((table.groupby("model")["step"].nunique() > 1).any())


def variant_note(rows: pd.DataFrame, table: pd.DataFrame) -> str:
    """What sets a series apart from the table's others of its model and metric, such as `readout=max`.

    A baseline also says which samples it had, where the model's series differ in them.
    """
    own = rows.iloc[0]
    of_metric = rows_like(table, own, ["metric"])
    is_own = of_metric["model"] == own["model"]
    of_model = of_metric[is_own]
    compared = of_metric[is_own | ~is_reference(of_metric)]
    notes = []
    for name in [*identity_columns(table, without=_AXES), "revision"]:
        peers = compared if name in _SAMPLES else of_model
        if peers[name].nunique(dropna=False) > 1 and not pd.isna(own[name]):
            notes.append(f"{name}={cell_text(own[name])}")
    return ", ".join(notes)


def variant_suffix(rows: pd.DataFrame, table: pd.DataFrame) -> str:
    """The same for a file name or a tag. The first such series has none, so that adding others renames nothing."""
    own = rows.iloc[0]
    first = rows_like(table, own, ["model", "metric", "input"]).iloc[0]
    suffix = ""
    for name in [*identity_columns(table, without=_AXES), "revision"]:
        text = cell_text(own.get(name))
        if text != cell_text(first[name]):
            suffix += f"_{name}={text or 'none'}"
    return file_name(suffix)
