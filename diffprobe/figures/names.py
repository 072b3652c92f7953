"""The settings that both a figure's plan and its drawing refer to."""

from typing import Any


def mixture_name(mixture: dict[str, Any]) -> str:
    return "n={n}, d={d}, K={classes}, delta={delta}".format(**mixture)


FIG9_DEFAULTS: dict[str, Any] = {"n": 50, "d": 5, "classes": 3, "delta": 0.1}
FIG9_VARIED: dict[str, tuple[float, ...]] = {
    "n": (20, 50, 100),
    "d": (2, 5, 10),
    "classes": (3, 5, 8),
    "delta": (0.1, 0.2, 0.4),
}
_PAPER_MIXTURE: dict[str, Any] = {"n": 10, "d": 1, "classes": 3, "delta": 0.2}
MOLRG_SETTINGS = {mixture_name(mixture): mixture for mixture in (_PAPER_MIXTURE, FIG9_DEFAULTS)}
FIG3_TIMESTEPS = (1, 20, 80, 200, 260)

# The accuracies that the paper prints, shown beside the measured ones.
TABLE1 = {
    "Vanilla DAE": 0.323,
    "+ dropout 0.5": 0.353,
    "+ dropout 0.9": 0.364,
    "+ dropout 0.95": 0.381,
    "+ EDM preconditioning": 0.492,
    "+ multi-level noise": 0.586,
}
