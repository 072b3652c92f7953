"""One self-contained HTML page of any results."""

import base64
import io
import json
from collections.abc import Sequence
from html import escape
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.files import distinct_ending
from diffprobe.results.comparison import compare_runs
from diffprobe.results.comparison_text import readable
from diffprobe.results.csv_files import read_csv
from diffprobe.results.manifest import read_manifest
from diffprobe.results.plots import all_figures, overlay
from diffprobe.results.runs import find_runs
from diffprobe.results.store import Results, result_folders
from diffprobe.results.summary import summarise
from diffprobe.results.table import identity_columns, latest
from diffprobe.results.variants import count_runs

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h2 { border-top: 1px solid #ddd; padding-top: 1.2rem; overflow-wrap: anywhere }
img { max-width: 100%; max-height: 52rem; margin: .5rem 0; vertical-align: top }
div, pre { overflow-x: auto } pre { background: #f6f6f6; padding: 1rem; font-size: 13px }
table { border-collapse: collapse; margin: 1rem 0; font-size: 13px } summary { cursor: pointer; color: #0072B2 }
th, td { text-align: left; padding: .25rem .5rem; border-bottom: 1px solid #e4e4e4; white-space: nowrap }
td:last-child { white-space: normal } p, nav { overflow-wrap: anywhere }
"""
_PICTURES = {
    "samples.png": "Samples",
    "nearest_training_images*.png": "Samples above their nearest training images",
    "segmentation*.png": "Predictions beside the truth",
    "feature_maps.png": "Feature maps",
}
_ALWAYS_SHOWN = ["model", "dataset", "subset_size", "metric", "input", "layer", "sigma"]
_FINDINGS_SHOWN = ["value", "ci_low", "ci_high", "n", "validation", "chosen_on", "shape", "note"]


def report(roots: Sequence[Path]) -> str:
    """A comparison of the runs in or under `roots`, then a section for each folder, with the figures first."""
    titles = {}
    places = [str(root.resolve()) for root in roots]
    for root, place in zip(roots, places, strict=True):
        name = distinct_ending(place, places)
        for folder in sorted(result_folders(root), key=lambda folder: "figure" not in read_manifest(folder)):
            titles[folder] = escape((name / folder.relative_to(root)).as_posix())
    links = []
    sections = []
    for index, (folder, title) in enumerate(titles.items()):
        links.append(f'<a href="#s{index}">{title}</a>')
        sections.append(f'<h2 id="s{index}">{title}</h2>\n{_section(folder)}')
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">\n'
        f"<title>diffprobe report</title><style>{_STYLE}</style>\n<h1>diffprobe report</h1>\n"
        "<p>Values are on the test split, with 95% intervals. The samples that chose a level or layer "
        f"have no part in its value.</p>\n{_comparison(roots)}"
        f"<nav>{' &middot; '.join(links)}</nav>\n{''.join(sections)}\n</html>\n"
    )


def _comparison(roots: Sequence[Path]) -> str:
    """Empty for a single run. A figure makes its own comparisons."""
    runs = [run for run in find_runs(roots) if "figure" not in read_manifest(run.folder)]
    if count_runs(runs) < 2:
        return ""
    comparison = compare_runs(runs)
    parts = ["<h2>Comparison</h2>"]
    if len(comparison.table):
        parts.append(_table(readable(comparison.table)))
    parts += [f"<p>{escape(note)}</p>" for note in comparison.notes]
    if (figure := overlay(comparison.curves)) is not None:
        parts.append(_image(_as_png(figure), "All variants on shared axes"))
    return "\n".join([*parts, "<h2>Single runs</h2>"])


def _section(folder: Path) -> str:
    table = Results.read(folder).table()
    manifest = read_manifest(folder)
    if "figure" in manifest:
        parts = _figure_parts(folder, manifest["figure"], table)
    else:
        parts = _run_parts(folder, table)
    parts.append(_folded("Protocol", _verbatim(json.dumps(manifest, indent=2, ensure_ascii=False))))
    if (folder / "config.yaml").exists():
        parts.append(_folded("Config", _verbatim((folder / "config.yaml").read_text("utf-8"))))
    return "\n".join(parts)


def _figure_parts(folder: Path, name: str, table: pd.DataFrame) -> list[str]:
    # The name comes from a file, so it is matched against the folder's pictures and never joined to a path.
    parts = [_image(path.read_bytes(), "The figure") for path in folder.glob("*.png") if path.stem == name]
    if (folder / "verdicts.csv").exists():
        verdicts = read_csv(folder / "verdicts.csv")
        if len(verdicts):
            parts.append(_table(verdicts))
    return [*parts, _folded("Best levels", _summary(table))]


def _run_parts(folder: Path, table: pd.DataFrame) -> list[str]:
    parts = [_image(_as_png(figure), name) for name, figure in all_figures(table).items()]
    parts.append(_summary(table))
    for pattern, text in _PICTURES.items():
        images = [_image(path.read_bytes(), text) for path in sorted(folder.glob(pattern))]
        if images:
            parts.append(f"<p>{text}</p>{''.join(images)}")
    return parts


def _summary(table: pd.DataFrame) -> str:
    """Of the other columns of the identity, it shows those in which two rows of one metric differ."""
    last = latest(table)
    varying = []
    for name in identity_columns(last, without=_ALWAYS_SHOWN):
        if (last.groupby(["model", "metric"])[name].nunique(dropna=False) > 1).any():
            varying.append(name)
    summary = summarise(last).filter([*_ALWAYS_SHOWN, *varying, *_FINDINGS_SHOWN])
    return _table(summary.dropna(axis=1, how="all"))


def _as_png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=110)
    return content.getvalue()


def _image(png: bytes, text: str) -> str:
    return f'<img alt="{escape(text)}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'


def _table(table: pd.DataFrame) -> str:
    cells = table.astype(object).map(_cell)
    return f"<div>{cells.to_html(index=False, border=0, justify='left')}</div>"


def _cell(value: object) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _verbatim(text: str) -> str:
    return f"<pre>{escape(text)}</pre>"


def _folded(title: str, content: str) -> str:
    return f"<details><summary>{title}</summary>{content}</details>"
