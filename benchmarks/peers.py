"""Each job as a researcher would write it with the usual libraries. Every function returns a number to compare."""

import math
import re
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.measuring import DEVICE, timed


def switched(network: Any, switch: str) -> tuple[Any, torch.autocast]:
    compiled = torch.compile(network) if "compile" in switch else network
    return compiled, torch.autocast(DEVICE.type, torch.bfloat16, enabled="bf16" in switch)


def sweep(model: str, data: str, timesteps: list[int], switch: str) -> dict[str, float]:
    """The value is the bottleneck's mean accuracy over the levels."""
    return {"value": float(np.mean(_accuracies(model, data, timesteps, switch, r"mid_block")))}


def all_layers(model: str, data: str, timestep: int, switch: str) -> dict[str, float]:
    """The value is the best layer's accuracy."""
    return {
        "value": max(
            _accuracies(model, data, [timestep], switch, r"mid_block|\w+_blocks\.\d\.(resnets|attentions)\.\d")
        )
    }


def _accuracies(model: str, data: str, timesteps: list[int], switch: str, layers: str) -> list[float]:
    """Hooks on diffusers' UNet, then scikit-learn. C = 0.01 is known to suit these features, so it is not searched."""
    from diffusers import DDPMScheduler, UNet2DModel
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    unet = UNet2DModel.from_pretrained(model).to(DEVICE)
    signal = DDPMScheduler.from_pretrained(model).alphas_cumprod.sqrt()
    arrays = dict(np.load(data))
    pooled = {module: [] for name, module in unet.named_modules() if re.fullmatch(layers, name)}
    for module in pooled:
        module.register_forward_hook(
            lambda module, inputs, output: pooled[module].append(output.float().mean((2, 3)).cpu())
        )
    network, autocast = switched(unet, switch)

    def features(images: np.ndarray, timestep: int) -> list[np.ndarray]:
        for parts in pooled.values():
            parts.clear()
        with torch.no_grad(), autocast:
            for batch in torch.from_numpy(images).split(50 if DEVICE.type == "cpu" else 500):
                x = batch.to(DEVICE).permute(0, 3, 1, 2).contiguous() / 127.5 - 1
                network(x * signal[timestep], torch.tensor(timestep, device=DEVICE))
        return [torch.cat(parts).numpy() for parts in pooled.values()]

    scores = []
    for timestep in timesteps:
        both = zip(features(arrays["train_images"], timestep), features(arrays["test_images"], timestep), strict=True)
        for train, test in both:
            probe = make_pipeline(StandardScaler(), LogisticRegression(alpha=100, max_iter=1000))
            scores.append(probe.fit(train, arrays["train_labels"]).score(test, arrays["test_labels"]))
    return scores


def searched_probe(x: np.ndarray, labels: np.ndarray) -> Any:
    """It holds out one fifth, as diffprobe does on large data. Its default would fit five times as often."""
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.model_selection import StratifiedShuffleSplit
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    fifth = StratifiedShuffleSplit(1, test_size=0.2, random_state=0)
    return make_pipeline(StandardScaler(), LogisticRegressionCV(cv=fifth, scoring="neg_log_loss")).fit(x, labels)


def small_unet(side: int, width: int, dropout: float) -> Any:
    from diffusers import UNet2DModel

    blocks = {"down_block_types": ["DownBlock2D"] * 3, "up_block_types": ["UpBlock2D"] * 3}
    sizes = {
        "block_out_channels": [width, 2 * width, 2 * width],
        "layers_per_block": 1,
        "norm_num_groups": min(32, width // 4),
    }
    return UNet2DModel(side, dropout=dropout, **blocks, **sizes).to(DEVICE)


def step(network: Any, autocast: torch.autocast, scheduler: Any, optimizer: Any, clean: Tensor) -> None:
    noise = torch.randn_like(clean)
    t = torch.randint(1000, (len(clean),), device=DEVICE)
    with autocast:
        loss = nn.functional.mse_loss(network(scheduler.add_noise(clean, noise, t), t).sample, noise)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def train_unet(images: Tensor, width: int, batch_size: int, steps: int, switch: str) -> dict[str, float]:
    """diffusers' UNet2DModel in a plain loop. The first three steps, and so any compiling, are not timed."""
    from diffusers import DDPMScheduler

    unet = small_unet(images.shape[-1], width, dropout=0.15)
    scheduler = DDPMScheduler()
    optimizer = torch.optim.Adam(unet.parameters(), 1e-3)
    network, autocast = switched(unet, switch)

    def run(count: int) -> None:
        for _ in range(count):
            clean = images[torch.randint(len(images), (batch_size,))].to(DEVICE) / 127.5 - 1
            step(network, autocast, scheduler, optimizer, clean)

    result = {"value": float(sum(weight.numel() for weight in unet.parameters()))}
    run(3)
    with timed(result):
        run(steps)
    return result


def train_mlps(samples: Tensor, timesteps: list[int | None], steps: int, switch: str) -> dict[str, float]:
    """One plain loop for each of `timesteps`; None trains on all of them. The value is the summed final loss."""
    samples = samples.to(DEVICE)
    result: dict[str, float] = {}
    torch.optim.Adam([nn.Parameter(torch.zeros(1))])  # its first use imports for seconds
    with timed(result):
        result["value"] = sum(_train_mlp(samples, timestep, steps, switch) for timestep in timesteps)
    return result


def _train_mlp(samples: Tensor, timestep: int | None, steps: int, switch: str) -> float:
    signal = torch.linspace(1e-4, 0.02, 500, device=DEVICE).neg().add(1).cumprod(0)[:, None]
    frequencies = torch.exp(-math.log(1e4) * torch.arange(64, device=DEVICE) / 63)
    hidden = [layer for size in (138, 128, 128) for layer in (nn.Linear(size, 128), nn.ReLU())]
    mlp = nn.Sequential(*hidden, nn.Linear(128, 10)).to(DEVICE)
    optimizer = torch.optim.Adam(mlp.parameters(), 1e-3)
    network, autocast = switched(mlp, switch)
    low, high = (0, 500) if timestep is None else (timestep, timestep + 1)
    losses = []
    for _ in range(steps):
        clean = samples[torch.randint(len(samples), (128,))]
        t = torch.randint(low, high, (128,), device=DEVICE)
        noise = torch.randn_like(clean)
        angles = t[:, None] * frequencies
        noisy = signal[t].sqrt() * clean + (1 - signal[t]).sqrt() * noise
        with autocast:
            loss = nn.functional.mse_loss(network(torch.cat([noisy, angles.sin(), angles.cos()], 1)), noise)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return float(torch.stack(losses[-50:]).mean())
