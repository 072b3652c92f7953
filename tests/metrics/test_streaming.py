import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torchmetrics
from helpers import free_port
from sklearn.metrics import accuracy_score
from torch.nn import functional as F

from diffprobe.metrics.streaming import StreamingAccuracy, StreamingCSNR, StreamingGeneralization
from diffprobe.randomness import stream
from diffprobe.theory import Mixture


def test_accuracy_is_scikit_learns_over_uneven_batches():
    logits, labels = torch.randn(100, 4), torch.randint(4, (100,))
    meter = StreamingAccuracy()
    for rows in torch.arange(100).split(33):
        assert meter(logits[rows], labels[rows]) == pytest.approx(accuracy_score(labels[rows], logits[rows].argmax(1)))
    assert meter.compute() == pytest.approx(accuracy_score(labels, logits.argmax(1))) == meter.estimate().value
    meter.reset()
    assert meter(F.one_hot(labels).float(), labels) == meter.compute() == 1


def test_csnr_of_the_data_themselves_is_the_closed_form():
    mixture = Mixture(20, 2, 4, 0.3)
    x, labels = mixture.sample(20000, stream(0))
    meters = torchmetrics.MetricCollection([StreamingCSNR(mixture.bases)])
    for rows in torch.arange(20000).split(3000):
        meters.update(x[rows], labels[rows])
    assert meters.compute()["StreamingCSNR"] == pytest.approx(1 / (3 * 0.3**2), rel=0.03)


def test_the_generalization_score_counts_what_is_no_copy():
    training = torch.randint(256, (50, 3, 8, 8), dtype=torch.uint8)
    copies = training[:10].flip(-1) / 127.5 - 1
    for mirrored, expected in ((True, 0.75), (False, 1)):
        meter = StreamingGeneralization(training, mirrored)
        meter.update(copies)
        meter.update(torch.rand(30, 3, 8, 8) * 2 - 1)
        assert meter.compute() == expected and meter.estimate().count == 40


@pytest.mark.slow
def test_two_ranks_with_uneven_shards_agree_with_one():
    Path("job.py").write_text(
        "import torch\n"
        "from diffprobe.metrics.streaming import StreamingCSNR\n"
        "torch.distributed.init_process_group('gloo')\n"
        "torch.manual_seed(0)\n"
        "x, labels, bases = torch.randn(7, 2), torch.arange(7) % 2, torch.eye(2)[:, :, None]\n"
        "rows = slice(5) if torch.distributed.get_rank() == 0 else slice(5, 7)\n"
        "shared, alone = StreamingCSNR(bases), StreamingCSNR(bases, sync_on_compute=False)\n"
        "shared.update(x[rows], labels[rows])\n"
        "alone.update(x, labels)\n"
        "assert shared.compute() == alone.compute() and shared.estimate().high == alone.estimate().high\n"
    )
    launcher = ["-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1"]
    done = subprocess.run([sys.executable, *launcher, f"--master_port={free_port()}", "job.py"], capture_output=True)
    assert done.returncode == 0, done.stderr
