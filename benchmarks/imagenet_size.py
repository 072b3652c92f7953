"""The cost of one probe of ImageNet's size, or of a share of it: python -m benchmarks.imagenet_size [SHARE]."""

import resource
import sys
import time

import numpy as np
import torch

import diffprobe
from benchmarks.measuring import peak_megabytes

TRAINING_SAMPLES = 1_281_167
TEST_SAMPLES = 50_000
WIDTH = 1152
CLASSES = 1000


def features(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Classes that overlap, in correlated features whose variances fall as a network's do."""
    shared = torch.Generator().manual_seed(0)
    spectrum = torch.arange(1, WIDTH + 1) ** -0.5
    mixing = spectrum[:, None] * torch.randn(WIDTH, WIDTH, generator=shared) / WIDTH**0.5
    means = 0.8 * spectrum**0.7 * torch.randn(CLASSES, WIDTH, generator=shared)
    labels = torch.arange(count) % CLASSES
    x = torch.randn(count, WIDTH, generator=torch.Generator().manual_seed(seed))
    for rows, classes in zip(x.split(4096), labels.split(4096), strict=True):
        rows.copy_((rows + means[classes]) @ mixing)
    return x.numpy(), labels.numpy()


def main() -> None:
    share = float(sys.argv[1]) if len(sys.argv) > 1 else 0.1
    data = {}
    for seed, (role, count) in enumerate({"train": TRAINING_SAMPLES, "test": TEST_SAMPLES}.items(), start=1):
        data[f"{role}_images"], data[f"{role}_labels"] = features(int(share * count), seed)
    encoder = diffprobe.wrap_encoder(torch.nn.Sequential(torch.nn.Identity()), (WIDTH,), ["0"], "0")
    start = time.perf_counter()
    table = diffprobe.sweep(encoder, data, cache=False)
    seconds = time.perf_counter() - start
    gigabytes = peak_megabytes(resource.getrusage(resource.RUSAGE_SELF)) / 1000
    size = f"{len(data['train_labels']):,} x {WIDTH:,} features, {CLASSES:,} classes"
    print(f"{size}: {seconds:.0f} s, {gigabytes:.1f} GB, accuracy {table['value'].item():.3f}")


if __name__ == "__main__":
    main()
