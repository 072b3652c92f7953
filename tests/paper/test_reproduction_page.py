"""The tables of docs/reproduction.md say what the committed verdicts and times say."""

import json
import re
from collections import Counter

import pandas as pd
import pytest
from helpers import ROOT

from diffprobe.paper.catalog import paper_names
from diffprobe.paper.controls import LEARNED

ROW = re.compile(r"^\| (.+?) \| (.+?) \| (.+?) \| \[.+?\]\(results/(\w+)/verdicts\.csv\) \|$", re.MULTILINE)
DECIMAL = re.compile(r"[-+]?\d+\.\d+")
PAGE = (ROOT / "docs/reproduction.md").read_text()
ROWS = ROW.findall(PAGE)


def stored(figure):
    return pd.read_csv(ROOT / "docs/results" / figure / "verdicts.csv")


def test_each_claim_has_one_row():
    claims = {(figure, claim) for figure in (*paper_names(), "overfit") for claim in stored(figure)["claim"]}
    assert sorted((figure, claim) for claim, _, _, figure in ROWS) == sorted(
        (figure, claim) for figure, claim in claims if claim != LEARNED
    )


@pytest.mark.parametrize(("claim", "verdict", "evidence", "figure"), ROWS)
def test_a_row_has_the_stored_verdicts_and_numbers(claim, verdict, evidence, figure):
    details = stored(figure).query("claim == @claim")
    counts = Counter(details["verdict"])
    expected = set(counts) if len(counts) == 1 else {f"{count} {name}" for name, count in counts.items()}
    assert set(verdict.replace("*", "").split(", ")) == expected
    known = [float(number) for number in DECIMAL.findall(" ".join(details["evidence"] + " " + details["tested_on"]))]
    for number in DECIMAL.findall(evidence):
        half_a_digit = 0.5001 * 10 ** -len(number.split(".")[1])
        assert any(abs(float(number) - each) <= half_a_digit for each in known), number


def test_the_times_are_the_stored_ones():
    expected = []
    for path in (ROOT / "docs/results/times").glob("*.json"):
        timing = json.loads(path.read_text())
        assert timing["finished"]
        (hardware,) = timing["hardware"]
        device = re.search(r"\((.+)\)", hardware)[1]
        minutes = f"{timing['seconds'] / 60:.1f}"
        cells = [
            f"[`{path.stem}`](results/times/{path.name})",
            device,
            minutes,
            timing["jobs"],
            timing["jobs_done_before"],
        ]
        expected.append(f"| {' | '.join(map(str, cells))} |")
    assert expected and sorted(line for line in PAGE.splitlines() if "results/times/" in line) == sorted(expected)
