import numpy as np
import pytest
from helpers import toy_arrays
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import diffprobe
from diffprobe import InputError
from diffprobe.errors import listed


@given(st.lists(st.text("abc", min_size=1, max_size=20), min_size=1, max_size=300))
def test_a_list_is_short_and_counts_what_it_leaves_out(items):
    shown, _, rest = listed(items).partition(" and ")
    assert len(shown) <= 260 and len(shown.split(", ")) + int(rest.removesuffix(" more") or 0) == len(items)


def test_messages_stay_short_whatever_they_quote():
    encoder = diffprobe.wrap_encoder(nn.Sequential(*(nn.Tanh() for _ in range(400))), (3, 8, 8))
    np.savez("many.npz", **{f"image{number}": np.zeros(1) for number in range(900)})
    calls = [{"data": toy_arrays(), "layers": "x"}, {"data": "many.npz"}, {"data": toy_arrays(), "metrics": "x" * 5000}]
    for arguments, advice in zip(calls, ["more$", "it needs train_images", "kernel_distance$"], strict=True):
        with pytest.raises(InputError, match=advice) as error:
            diffprobe.sweep(encoder, **arguments)
        assert len(str(error.value)) < 600
