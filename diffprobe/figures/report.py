"""One self-contained HTML page of any results."""

import base64
import io
import json
from collections.abc import Sequence
from html import escape
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.evaluation.results import Results, read_manifest, result_folders
from diffprobe.evaluation.summary import latest, summarise
from diffprobe.figures.sweep import history, sweep_figures

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h2 { border-top: 1px solid #ddd; padding-top: 1.2rem; overflow-wrap: anywhere }
img { max-width: 100%; max-height: 52rem; display: block; margin: 1rem 0 }
div, pre { overflow-x: auto } pre { background: #f6f6f6; padding: 1rem; font-size: 13px }
table { border-collapse: collapse; margin: 1rem 0; font-size: 13px } summary { cursor: pointer; color: #0072B2 }
th, td { text-align: left; padding: .25rem .7rem; border-bottom: 1px solid #e4e4e4 }
"""
_PICTURES = {"samples.png": "Samples", "nearest_training_images.png": "Samples above their nearest training images"}
_SUMMARY = [
    "model",
    "dataset",
    "subset_size",
    "metric",
    "input",
    "layer",
    "sigma",
    "value",
    "ci_low",
    "ci_high",
    "shape",
]


def _image(source: Figure | Path, text: str) -> str:
    content = io.BytesIO(source.read_bytes() if isinstance(source, Path) else b"")
    if isinstance(source, Figure):
        source.savefig(content, format="png", dpi=110)
    return f'<img alt="{escape(text)}" src="data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}">'


def _table(table: pd.DataFrame) -> str:
    cells = table.astype(object).map(lambda x: "" if pd.isna(x) else f"{x:.4g}" if isinstance(x, float) else x)
    return f"<div>{cells.to_html(index=False, border=0, justify='left')}</div>"


def _folded(title: str, content: str) -> str:
    return f"<details><summary>{title}</summary>{content}</details>"


def _section(folder: Path) -> str:
    table, manifest = Results(folder).table(), read_manifest(folder)
    summary = _table(summarise(latest(table)).filter(_SUMMARY).dropna(axis=1, how="all"))
    if "figure" in manifest:
        parts = [_image(path, "The figure") for path in folder.glob("*.png") if path.stem == manifest["figure"]]
        if (folder / "verdicts.csv").exists() and len(outcome := pd.read_csv(folder / "verdicts.csv", dtype=str)):
            parts.append(_table(outcome))
        parts.append(_folded("Best levels", summary))
    else:
        figures = sweep_figures(latest(table)) | ({"history": history(table)} if table["step"].nunique() > 1 else {})
        parts = [*(_image(figure, name) for name, figure in figures.items()), summary]
        for name, text in _PICTURES.items():
            if (folder / name).exists():
                parts.append(f"<p>{text}</p>{_image(folder / name, text)}")
    parts.append(_folded("Protocol", f"<pre>{escape(json.dumps(manifest, indent=2, ensure_ascii=False))}</pre>"))
    if (folder / "config.yaml").exists():
        parts.append(_folded("Config", f"<pre>{escape((folder / 'config.yaml').read_text('utf-8'))}</pre>"))
    return "\n".join(parts)


def report(roots: Sequence[Path]) -> str:
    titles = {
        folder: escape((root.absolute().name / folder.relative_to(root)).as_posix())
        for root in roots
        for folder in sorted(result_folders(root), key=lambda folder: "figure" not in read_manifest(folder))
    }
    links = " &middot; ".join(f'<a href="#s{i}">{title}</a>' for i, title in enumerate(titles.values()))
    sections = (f'<h2 id="s{i}">{title}</h2>\n{_section(folder)}' for i, (folder, title) in enumerate(titles.items()))
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">\n'
        f"<title>diffprobe report</title><style>{_STYLE}</style>\n<h1>diffprobe report</h1>\n"
        "<p>Values are on the test split, with 95% intervals. Levels and layers are chosen on held-out training "
        f"data.</p>\n<nav>{links}</nav>\n{''.join(sections)}\n</html>\n"
    )
