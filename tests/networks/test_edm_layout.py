import pytest
import torch
from helpers import randomised
from safetensors.torch import load_file

import diffprobe
from diffprobe.networks import DDPMpp, NCSNpp


@pytest.mark.parametrize("name", ["ddpmpp_vp", "ncsnpp_edm"])
def test_edm_layout_reproduces_the_reference(reference, name):
    denoiser = diffprobe.load(reference / f"{name}.weights.safetensors", preconditioning=name.split("_")[1])
    expected = load_file(reference / f"{name}.outputs.safetensors")
    with torch.no_grad():
        output = denoiser.run(expected["input"], expected["sigma"], denoiser.taps(["all"]), posterior=True)
    torch.testing.assert_close(output.posterior, expected["denoised"], atol=1e-4, rtol=0)
    blocks = [layer for layer in denoiser.layers if not layer.endswith("conv")]
    pooled = {key.removeprefix("pooled/").removeprefix("model."): value for key, value in expected.items()}
    for tap in denoiser.taps(blocks):
        torch.testing.assert_close(output.features[tap], pooled[tap.layer], atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", [DDPMpp, NCSNpp])
def test_architecture_is_inferred_from_a_state_dict(kind):
    network = randomised(kind((1, 16, 16), 12, [1, 3, 2], 2, [8]))
    torch.save({f"model.{name}": value for name, value in network.state_dict().items()}, "net.pt")
    x = torch.randn(2, 1, 16, 16)
    assert torch.equal(diffprobe.load("net.pt", "edm")(x, 0.3), diffprobe.wrap(network, (1, 16, 16), "edm")(x, 0.3))


@torch.no_grad()
def test_a_class_conditional_model_gets_no_label_unless_asked():
    """EDM adds a linear layer of the one-hot label, times the root of the class count, to the noise embedding."""
    network, labels = randomised(DDPMpp((3, 8, 8), 8, [1, 2], 1, [])), torch.nn.Linear(4, 8)
    state = network.state_dict() | {f"map_label.{name}": value for name, value in labels.state_dict().items()}
    torch.save(state, "net.pt")
    denoiser, x = diffprobe.load("net.pt", "edm"), torch.randn(2, 3, 8, 8)
    for condition, one_hot in ((None, torch.zeros(4)), (1, torch.eye(4)[1])):
        added = labels(2 * one_hot)
        with network.map_layer0.register_forward_pre_hook(lambda module, inputs, added=added: inputs[0] + added):
            expected = diffprobe.wrap(network, (3, 8, 8), "edm")(x, 0.3)
        torch.testing.assert_close(denoiser(x, 0.3, condition), expected)


@torch.no_grad()
def test_the_ve_baseline():
    network, x = randomised(NCSNpp((3, 8, 8), 8, [1, 2], 1, [])), torch.randn(2, 3, 8, 8)
    torch.save(network.state_dict(), "net.pt")
    expected = x + 3 * network(x, torch.full((2,), 1.5).log())
    torch.testing.assert_close(diffprobe.load("net.pt", "ve")(x, 3.0), expected, atol=1e-4, rtol=0)
