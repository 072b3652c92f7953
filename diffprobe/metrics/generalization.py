"""The generalization score: the share of generated samples that copy no training sample."""

import math
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from diffprobe.datasets import Split
from diffprobe.datasets.training_data import require_training_data
from diffprobe.errors import InputError
from diffprobe.metrics.base import Score
from diffprobe.metrics.context import MetricContext
from diffprobe.metrics.descriptors import Descriptor, open_descriptor
from diffprobe.metrics.generated import OfSamples, of_sampled_class
from diffprobe.metrics.memorization import Copies, CopyRule, DescriptorRule, PixelRule, best_similarity
from diffprobe.metrics.resemblance import MOST_DISSIMILARITY, dissimilarity
from diffprobe.metrics.uncertainty import proportion

_PAIRS_SHOWN = 16
_MOST_SAMPLES_AT_ONCE = 10000
_MOST_HELD_OUT_IMAGES = 2000
_MOST_VALUES = 2**26
_MOSTLY_NEW = 0.5
_CHANCE = 1.0  # M real samples lie about 1 / M from their own distribution


@dataclass
class GeneralizationScore(OfSamples):
    """Draws samples with Heun's sampler, and compares them with what the model was trained on.

    If they do not resemble those data at all, the score is 0 and the row's `note` says so.

    Args:
        samples: How many are generated.
        descriptor: What tells a copy: pixels, timm/NAME, or the path of SSCD's TorchScript file.
    """

    descriptor: str = "pixels"

    name = "generalization_score"
    label = "Generalization score"
    is_share = True
    revision = 2

    def check(self, context: MetricContext) -> None:
        super().check(context)
        require_training_data(context.denoiser, context.samples.data, self.name)
        data = context.samples.data.of_denoiser
        if len(data.seen) < 2:
            raise InputError("the generalization score needs two or more training samples")
        if self.descriptor == "pixels":
            return
        if len(data.seen.shape) != 3:
            raise InputError(f"the descriptor {self.descriptor} needs images, and {data.name} holds vectors")
        if self._descriptor(context).threshold is None and not len(data.test):
            raise InputError(f"a timm descriptor needs held-out images for its threshold; {data.name} has none")

    def score(self, context: MetricContext) -> Score:
        return self.score_samples(context, self.generated(context))

    def score_samples(self, context: MetricContext, samples: Tensor) -> Score:
        """For any samples (N, ...), such as held-out real ones as a control."""
        from diffprobe.metrics.streaming import StreamingGeneralization

        ranks = context.extractor.ranks
        rule = self._rule(context)
        parts = samples.split(min(_MOST_SAMPLES_AT_ONCE, math.ceil(len(samples) / ranks.world)))
        found = ranks.distribute([partial(_apply, rule, part, context.device) for part in parts])
        meter = StreamingGeneralization(rule, sync_on_compute=False)
        for part, copies in zip(parts, found, strict=True):
            meter.update(part, copies.copied)
        estimate = meter.estimate()
        note = None
        if estimate.value > _MOSTLY_NEW and not ranks.on_writer(partial(_resemble_the_data, context, samples)):
            note = f"the samples do not resemble the training data, so none counts; {estimate.value:.0%} copy nothing"
            estimate = proportion(torch.zeros(len(samples), dtype=torch.bool))
        score = Score(estimate, validation=estimate, note=note)
        if samples.ndim != 4:
            return score
        nearest = torch.cat([copies.nearest for copies in found])[:_PAIRS_SHOWN]
        pairs = torch.stack([samples[:_PAIRS_SHOWN], context.samples.data.seen.samples(nearest)])
        return replace(score, pictures={"nearest_training_images": pairs})

    def _descriptor(self, context: MetricContext) -> Descriptor:
        return context.remember(self.descriptor, partial(open_descriptor, self.descriptor, context.device))

    def _rule(self, context: MetricContext) -> CopyRule:
        data = context.samples.data.of_denoiser
        if self.descriptor == "pixels":
            return PixelRule(data.seen, data.mirrored)
        descriptor = self._descriptor(context)
        views = [_describe(context, descriptor, data.seen)]
        if data.mirrored:
            views.append(_describe(context, descriptor, data.seen, flip=True))
        bank = torch.stack(views)
        threshold = descriptor.threshold
        if threshold is None:  # one held-out real image in a hundred counts as a copy
            held_out = data.limited(data.test, min(len(data.test), _MOST_HELD_OUT_IMAGES), "test_size")
            similarity, _ = best_similarity(_describe(context, descriptor, held_out), bank.flatten(0, 1))
            threshold = float(similarity.quantile(0.99))
        return DescriptorRule(descriptor, bank, threshold)


def _resemble_the_data(context: MetricContext, samples: Tensor) -> bool:
    data = context.samples.data.of_denoiser
    training = of_sampled_class(context, data.seen)
    most = max(2, min(_MOST_HELD_OUT_IMAGES, _MOST_VALUES // samples[0].numel()))
    training = data.limited(training, min(len(training), most), "size")
    return dissimilarity(samples[:most], training.samples()) <= MOST_DISSIMILARITY + _CHANCE / len(samples)


def _apply(rule: CopyRule, samples: Tensor, device: torch.device) -> Copies:
    return rule(samples.to(device))


def _describe(context: MetricContext, descriptor: Descriptor, split: Split, flip: bool = False) -> Tensor:
    def describe_batch(rows: slice) -> Tensor:
        images = split.samples(rows, context.device)
        return descriptor(images.flip(-1) if flip else images)

    return context.extractor.batcher.map_one(len(split), describe_batch)
