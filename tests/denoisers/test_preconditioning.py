import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from diffprobe import InputError
from diffprobe.denoisers.preconditioning import named_preconditioning


def test_timesteps_count_from_zero():
    levels = named_preconditioning("ddpm").levels
    assert [levels.sigma(0), levels.sigma(600)] == pytest.approx([0.01, 6.17], rel=1e-3)
    assert levels.grid()[0] == 0.023
    with pytest.raises(InputError, match=r"0\.01 to 157"):
        levels.grid([0.002])


@given(st.integers(0, 999))
def test_the_network_sees_the_timestep_asked_for(timestep):
    ddpm = named_preconditioning("ddpm")
    assert ddpm.scalings(torch.tensor([ddpm.levels.sigma(timestep)])).c_noise.item() == timestep


def test_training_levels_follow_their_distributions():
    edm, vp = (named_preconditioning(name).draw(50000, torch.device("cpu")) for name in ("edm", "vp"))
    assert [edm.log().mean(), edm.log().std()] == pytest.approx([-1.2, 1.2], abs=0.02)
    assert vp.median() == pytest.approx(math.sqrt(math.expm1(9.95 / 4 + 0.05)), rel=0.04)
