"""The segmentation probe on CamVid, by diffprobe and by its peer."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from benchmarks.measuring import DEVICE, timed

LAYER = "up_blocks.2.resnets.0"
TIMESTEP = 10
SIZE = (48, 64)
PIXELS_AN_IMAGE = 100
ROLES = ("train", "test")
_SAVED = "maps.pt"


def whole_peer(model: str, folder: str) -> dict[str, float]:
    """A hook on diffusers' UNet, then `_enlarge_and_fit`. The maps are saved for `probe_alone`."""
    from diffusers import DDPMScheduler, UNet2DModel

    unet = UNet2DModel.from_pretrained(model).to(DEVICE)
    signal = DDPMScheduler.from_pretrained(model).alphas_cumprod[TIMESTEP].sqrt()
    outputs: list[Tensor] = []
    unet.get_submodule(LAYER).register_forward_hook(lambda module, inputs, output: outputs.append(output.cpu()))
    maps = {}
    masks = {}
    for role in ROLES:
        files = sorted(Path(folder, role, "images").iterdir())
        images = np.stack([Image.open(file).resize(SIZE[::-1], Image.Resampling.BICUBIC) for file in files])
        masks[role] = torch.from_numpy(
            np.stack([Image.open(Path(folder, role, "masks", f"{file.stem}.png")) for file in files])
        )
        outputs.clear()
        with torch.no_grad():
            for batch in torch.from_numpy(images).split(20):
                unet(signal * (batch.to(DEVICE).permute(0, 3, 1, 2).contiguous() / 127.5 - 1), TIMESTEP)
        maps[role] = torch.cat(outputs)
    torch.save([maps, masks], _SAVED)
    return {"value": _enlarge_and_fit(maps, masks)}


def probe_alone(ours: bool) -> dict[str, float]:
    """From the feature maps to the mIoU."""
    maps, masks = torch.load(_SAVED)
    contender = _ours if ours else _enlarge_and_fit
    contender({role: maps[role][:3] for role in ROLES}, {role: masks[role][:3] for role in ROLES})  # for the imports
    result: dict[str, float] = {}
    with timed(result):
        result["value"] = contender(maps, masks)
    return result


def _ours(maps: dict[str, Tensor], masks: dict[str, Tensor]) -> float:
    """The metric's own steps, on maps that are given."""
    from dataclasses import replace

    from diffprobe.datasets.splits import whole_split
    from diffprobe.metrics.iou import mean_iou, overlaps
    from diffprobe.metrics.pixel_probe import PixelProbe, features_at, sample_pixels

    train = replace(whole_split("train", maps["train"]), masks=masks["train"])
    pixels = sample_pixels(train, PIXELS_AN_IMAGE * len(train), seed=0)
    features = features_at(maps["train"].to(DEVICE), pixels.points).flatten(0, 1)
    images = train.index.repeat_interleave(PIXELS_AN_IMAGE)
    probe = PixelProbe.fit(features, pixels.labels.flatten().to(DEVICE), images, seed=0)
    predicted = torch.cat(list(probe.predictions(maps["test"].to(DEVICE), masks["test"].shape[1:])))
    return mean_iou(overlaps(predicted, masks["test"].to(DEVICE), classes=11).cpu()).value


def _enlarge_and_fit(maps: dict[str, Tensor], masks: dict[str, Tensor]) -> float:
    """Each map is enlarged to its mask, and scikit-learn learns from some pixels of each. The value is the mIoU.

    C = 0.01 is known to suit these features, so it is not searched.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import jaccard_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    def labelled_pixels(role: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for features, mask in zip(maps[role], masks[role], strict=True):
            enlarged = nn.functional.interpolate(features[None], mask.shape, mode="bilinear")[0]
            yield enlarged.movedim(0, -1)[mask != 255].numpy(), mask[mask != 255].numpy()

    generator = np.random.default_rng(0)
    inputs = []
    targets = []
    for features, labels in labelled_pixels("train"):
        rows = generator.choice(len(labels), PIXELS_AN_IMAGE, replace=False)
        inputs.append(features[rows])
        targets.append(labels[rows])
    probe = make_pipeline(StandardScaler(), LogisticRegression(alpha=100, max_iter=1000))
    probe.fit(np.concatenate(inputs), np.concatenate(targets))
    truth = []
    predicted = []
    for features, labels in labelled_pixels("test"):
        truth.append(labels)
        predicted.append(probe.predict(features))
    return float(jaccard_score(np.concatenate(truth), np.concatenate(predicted), average="macro"))


def write_repeated(folder: Path, into: Path, times: int) -> None:
    """A data set with each image and mask `times` over."""
    for path in folder.glob("*/*/*"):
        target = into / path.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        for copy in range(times):
            target.with_stem(f"{path.stem}-{copy}").write_bytes(path.read_bytes())
