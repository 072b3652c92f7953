"""Anything with named layers that turns samples into features, and the taps that read those layers."""

from diffprobe.encoders.base import Encoder, Output
from diffprobe.encoders.layouts import Layout
from diffprobe.encoders.network import NetworkEncoder, wrap_encoder
from diffprobe.encoders.pixels import Pixels
from diffprobe.encoders.provenance import Provenance
from diffprobe.encoders.readouts import Readout
from diffprobe.encoders.taps import Recorder, Tap

__all__ = [
    "Encoder",
    "Layout",
    "NetworkEncoder",
    "Output",
    "Pixels",
    "Provenance",
    "Readout",
    "Recorder",
    "Tap",
    "wrap_encoder",
]
