import importlib
import sys
from pathlib import Path

import pytest

from diffprobe.code_digests import code_digests

MAIN = """
import torch
from torch.nn.functional import relu as squash
from constants import *

SETTINGS = {"power": 1}
SETTINGS["power"] = 2
SETTINGS.update(shift=3)
LOSSES = {}
UNUSED = 7


def register(function):
    LOSSES[function.__name__] = function
    return function


@register
def absolute(x):
    return x.abs()


class Term:
    def forward(self, x):
        from late import scaled

        return scaled(torch.sum(LOSSES["absolute"](squash(x)))) ** SETTINGS["power"] * FACTOR


if __name__ == "__main__":
    print(Term(), "first")
"""
FILES = {
    "main_part.py": MAIN,
    "constants.py": "FACTOR = 4\nOTHER = 8\n",
    "late.py": "def scaled(x):\n    return 5 * x\n",
}


def digests(old="", new=""):
    for name, text in FILES.items():
        Path(name).write_text(text.replace(old, new) if old else text)
        sys.modules.pop(name.removesuffix(".py"), None)
    importlib.invalidate_caches()
    return code_digests([importlib.import_module("main_part").Term])


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("] = 2", "] = 20", True),
        ("shift=3", "shift=30", True),
        ("x.abs()", "x.square()", True),
        ("relu as", "tanh as", True),
        ("FACTOR = 4", "FACTOR = 40", True),
        ("5 * x", "50 * x", True),
        ("UNUSED = 7", "UNUSED = 70", False),
        ("OTHER = 8", "OTHER = 80", False),
        ("first", "second", False),
    ],
)
def test_only_edits_of_code_that_is_used_count(old, new, counts):
    sys.path.append(str(Path.cwd()))
    assert (digests() != digests(old, new)) == counts
