"""The frozen network whose features `cknna` and the distances of samples compare with."""

from functools import partial
from pathlib import Path

from torch import Tensor

from diffprobe.datasets import Split
from diffprobe.denoisers import Denoiser
from diffprobe.encoders import Encoder, Pixels
from diffprobe.errors import InputError
from diffprobe.loading import load
from diffprobe.loading.pretrained_encoders import load_inception
from diffprobe.metrics.context import MetricContext
from diffprobe.progress import progress_bar
from diffprobe.runtime.extraction import Extractor, ForwardPass

DEFAULT_ENCODER = "facebook/dinov2-small"

EncoderLike = str | Path | Encoder


def encoder_name(given: EncoderLike) -> str:
    if isinstance(given, Encoder):
        return given.provenance.name
    if not isinstance(given, str | Path):
        raise InputError(f"a {type(given).__name__} is no encoder; pass it through diffprobe.wrap_encoder")
    return str(given)


class ReferenceNetwork:
    """It always runs in float32, so that its numbers do not depend on the hardware. Its methods are collective."""

    def __init__(self, given: EncoderLike, context: MetricContext) -> None:
        self.name = encoder_name(given)
        own = context.extractor
        shape = own.encoder.shape
        model = _opened(given, shape).sized_for(shape)
        if isinstance(model, Denoiser):
            raise InputError(f"the encoder {self.name} is a denoiser; give a plain encoder, such as {DEFAULT_ENCODER}")
        if model.shape != shape:
            raise InputError(f"the encoder {self.name} takes {model.shape}, not {shape}; pixels takes any samples")
        self._extractor = Extractor(model, own.ranks, precision=32, batch_size=32, latent_store=own.latent_store)
        (self._mean,) = model.taps(["bottleneck"])
        self._summary = model.taps(["bottleneck"], ["cls"])[0] if self._mean.layout.leading else self._mean

    @classmethod
    def of(cls, given: EncoderLike, context: MetricContext) -> "ReferenceNetwork":
        return context.remember(("reference network", given), partial(cls, given, context))

    @property
    def weights(self) -> str:
        """Tells two networks of one name apart."""
        return self._extractor.fingerprint[:12]

    def features(self, split: Split, class_token: bool = False, keep: bool = True) -> Tensor:
        """(N, D): the mean over its last layer's positions or, if asked for and there is one, the class token.

        What it keeps is computed once for all models and training steps.
        """
        tap = self._summary if class_token else self._mean
        extractor = self._extractor
        with progress_bar(len(split), "encoder", "image", shown=extractor.ranks.is_writer) as bar:
            extractor.advance = bar.update
            if keep:
                return extractor.extract_once(split, tap)
            return extractor.extract(ForwardPass(split, None), [tap])[tap]


def _opened(given: EncoderLike, shape: tuple[int, ...]) -> Encoder:
    if isinstance(given, Encoder):
        return given
    if given == "pixels":
        return Pixels(shape)
    if len(shape) != 3:
        raise InputError(f"the encoder {given} needs images, and these samples are vectors; set encoder to pixels")
    if given == "inception":
        return load_inception()
    if len(Path(given).parts) == 1 and not Path(given).expanduser().exists():
        raise InputError(f"unknown encoder {str(given)!r}; give inception, pixels, timm/NAME, or a hub id or folder")
    return load(given)
