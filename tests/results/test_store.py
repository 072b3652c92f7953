import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    small_denoiser,
    toy_arrays,
)

import diffprobe
from diffprobe import InputError
from diffprobe.results.store import Results


@pytest.mark.draws
@pytest.mark.parametrize("name", ["NA", "001", 'a,"b"', "$x_{$ <b>é", "=1+1", "'=1", "-", "@a", "-1"])
def test_names_stay_text(name, cli):
    denoiser = diffprobe.wrap(small_denoiser().network, (3, 8, 8), "edm", name=name)
    diffprobe.sweep(denoiser, toy_arrays(), "out", sigmas=[0.1, 1])
    assert diffprobe.read_results("out")["model"].tolist() == [name] * 2
    for table in ("results", "summary"):
        cell = pd.read_csv(f"out/{table}.csv", dtype=str, keep_default_na=False)["model"][0]
        assert cell == "-1" or cell[0] not in "=+-@"
    cli("report", "out")
    page = Path("out/report.html").read_text("utf-8")
    assert "<b>" not in page and "data:image/png" in page and "http" not in page.split("base64")[0]


def test_results_of_a_later_format_are_refused():
    diffprobe.sweep(small_denoiser(), toy_arrays(), "out", sigmas=[0.1])
    Path("out/manifest.json").write_text(json.dumps({"format_version": 4}))
    with pytest.raises(InputError, match="upgrade"):
        Results.read(Path("out"))


OPTIONS = {"sigmas": [0.002, 0.0123456, 0.7654321, 1], "metrics": ["probe_accuracy", "csnr"], "label_noise": 0.125}
SAVED = {
    "rounded": lambda table, path: table.round(3).to_csv(path, index=False),
    "rounded hard": lambda table, path: table.round(2).to_csv(path, index=False),
    "by a spreadsheet": lambda table, path: table.to_csv(
        path, index=False, float_format="%.9g", encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "sorted, with an index": lambda table, path: table.sort_values("value").to_csv(path),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_table_that_was_saved_again_gives_the_same_results(how, passes):
    denoiser = small_denoiser()
    first = diffprobe.sweep(denoiser, toy_arrays(), "out", **OPTIONS)
    SAVED[how](pd.read_csv("out/results.csv"), "out/results.csv")
    passes.clear()
    again = diffprobe.sweep(denoiser, toy_arrays(), "out", cache=False, **OPTIONS)
    pd.testing.assert_frame_equal(again, first, check_exact=True)
    assert pd.DataFrame(again.attrs["summary"]).equals(pd.DataFrame(first.attrs["summary"]))
    assert not passes and len(diffprobe.read_results("out")) == 8


@pytest.mark.parametrize("is_rounded", [False, True])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(bytes(100))])
def test_rows_without_replicates_get_no_shape_and_are_measured_again(damage, is_rounded, cli):
    denoiser = small_denoiser()
    first = diffprobe.sweep(denoiser, toy_arrays(), "out", **OPTIONS)
    damage(Path("out/bootstrap.npz"))
    if is_rounded:
        SAVED["rounded"](pd.read_csv("out/results.csv"), "out/results.csv")
    cli("report", "out")
    assert "unknown without bootstrap.npz" in Path("out/report.html").read_text("utf-8")
    pd.testing.assert_frame_equal(diffprobe.sweep(denoiser, toy_arrays(), "out", **OPTIONS), first)
    table = Results.read(Path("out")).table()
    assert len(table) == 8 and np.isfinite(np.stack(table["replicates"])).all()


def test_a_row_without_replicates_is_not_taken_for_its_neighbour():
    denoiser = small_denoiser()
    diffprobe.sweep(denoiser, toy_arrays(), "out", sigmas=[0.1, 1])
    Path("out/bootstrap.npz").unlink()
    diffprobe.sweep(denoiser, toy_arrays(), "out", sigmas=[0.14, 0.6])
    assert diffprobe.read_results("out")["sigma"].tolist() == [0.1, 0.14, 0.6, 1]


def test_a_deleted_row_stays_deleted_and_a_foreign_table_is_named():
    diffprobe.sweep(small_denoiser(), toy_arrays(), "out", **OPTIONS)
    table = pd.read_csv("out/results.csv")
    table[table["sigma"] < 1].to_csv("out/results.csv", index=False)
    assert len(diffprobe.read_results("out")) == 6
    table.to_csv("out/results.csv", sep=";", index=False)
    with pytest.raises(InputError, match=r"results\.csv lacks the columns .* commas"):
        diffprobe.read_results("out")


def test_a_figure_without_its_replicates_gives_no_verdicts(cli):
    Path("own.py").write_text(
        "from diffprobe.paper import Claim, Source\n"
        "from diffprobe.paper.checks import has_shape\n"
        "from diffprobe.results.plots import curves\n"
        "from diffprobe.theory import Mixture\n"
        "def sources(scale):\n"
        "    return [Source('a', Mixture(), dict(data='molrg', metrics='csnr', sigmas=[0.002, 0.4, 10]))]\n"
        "def draw(table, folder):\n"
        "    return curves(table)\n"
        "def claims(table):\n"
        "    yield Claim('It peaks', 'molrg', has_shape(table[table['model'] == table['model'].iloc[0]]))\n"
    )
    cli("figure", "own.py", "--scale=smoke", "--out=out")
    verdicts = Path("out/own/verdicts.csv").read_bytes()
    assert b"molrg,reproduced" in verdicts
    for path in Path("out").rglob("bootstrap.npz"):
        path.unlink()
    assert "bootstrap.npz" in cli("figure", "own.py", "--plot_only", "--out=out", fails=True)
    cli("figure", "own.py", "--scale=smoke", "--out=out")
    assert Path("out/own/verdicts.csv").read_bytes() == verdicts
