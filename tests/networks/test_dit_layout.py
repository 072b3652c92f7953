from argparse import Namespace

import pytest
import torch
from published_dit import PublishedDiT, sit_estimate
from safetensors.torch import load_file

import diffprobe
from diffprobe import InputError


@pytest.mark.parametrize(
    ("family", "file", "preconditioning"), [("dit", "dit_sit", "ddpm"), ("sit", "dit_sit", "sit"), ("repa",) * 3]
)
@torch.no_grad()
def test_each_family_gives_what_its_authors_code_does(reference, family, file, preconditioning):
    denoiser = diffprobe.load(reference / f"{file}.weights.safetensors", preconditioning)
    expected = load_file(reference / "transformers.outputs.safetensors")
    output = denoiser.run(expected["input"], expected["sigma"], denoiser.taps(["blocks.*"]), posterior=True)
    found = {f"{family}/pooled/{tap.layer}": features for tap, features in output.features.items()}
    found[f"{family}/denoised"] = output.posterior
    own = {name: value for name, value in expected.items() if name.startswith(family)}
    torch.testing.assert_close(found, own, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "sizes",
    [
        {"channels": 4, "width": 192, "heads": 3, "depth": 11},
        {"channels": 1, "side": 12, "patch": 4, "outputs": 1},
        {"width": 1152, "heads": 16, "depth": 1, "patch": 8},
        {"width": 96, "heads": 4, "qk_norm": True, "patch": 1},
    ],
)
@torch.no_grad()
def test_other_sizes_are_inferred(sizes):
    network = PublishedDiT(**sizes)
    torch.save(network.state_dict(), "weights.pt")
    denoiser = diffprobe.load("weights.pt", "sit")
    x = torch.randn(2, *denoiser.shape)
    torch.testing.assert_close(denoiser(x, 0.7), sit_estimate(network, x, 0.7, 3), atol=1e-4, rtol=0)
    torch.testing.assert_close(denoiser(x, 0.7, 1), sit_estimate(network, x, 0.7, 1), atol=1e-4, rtol=0)


@torch.no_grad()
def test_the_last_class_is_not_taken_for_a_null_class_that_was_never_trained():
    network, x = PublishedDiT(rows=3), torch.randn(2, 3, 8, 8)
    torch.save({"ema": network.state_dict(), "args": Namespace(num_classes=3)}, "weights.pt")
    table = network.y_embedder.embedding_table.weight
    table[0] = table.mean(0)
    torch.testing.assert_close(diffprobe.load("weights.pt", "sit")(x, 0.7), sit_estimate(network, x, 0.7, 0))


def test_a_descendant_with_further_weights_is_refused():
    torch.save(PublishedDiT().state_dict() | {"blocks.0.cross_attn.weight": torch.ones(1)}, "weights.pt")
    with pytest.raises(InputError, match=r"cross_attn.*diffprobe\.wrap"):
        diffprobe.load("weights.pt", "sit")
