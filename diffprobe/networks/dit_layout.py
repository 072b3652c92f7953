"""Rebuilds a network from a state dict in the key layout that DiT, SiT and REPA share."""

import math

from torch import Tensor

from diffprobe.errors import InputError
from diffprobe.networks.dit import DiT
from diffprobe.networks.embeddings import with_mean_as_null_class

FIRST_LAYER = r"x_embedder\.proj\.weight"
_OWN_NAMES = {
    "x_embedder.proj.": "embed_patches.",
    "t_embedder.mlp.": "embed_time.",
    "y_embedder.embedding_table.": "embed_class.",
    "final_layer.adaLN_modulation.1.": "modulation.",
    "final_layer.linear.": "output.",
    ".adaLN_modulation.1.": ".modulation.",
    ".mlp.fc1.": ".mlp.0.",
    ".mlp.fc2.": ".mlp.2.",
}
_NEEDED = ("pos_embed", "blocks.0.mlp.0.weight", "output.weight", "output.bias")


def from_dit_layout(state: dict[str, Tensor], classes: int | None = None) -> tuple[DiT, tuple[int, ...]]:
    """The network with these weights, and its sample shape.

    The last row of the class embedding is the null class, unless the known number of `classes` leaves it no room.
    """
    # REPA's projectors serve its training loss alone.
    weights = {_own_name(name): value for name, value in state.items() if not name.startswith("projectors.")}
    missing = [name for name in _NEEDED if name not in weights]
    if missing:
        raise InputError(f"the weights are a transformer's, but not a DiT's: they have no {missing[0]}")
    width, channels, patch, _ = weights["embed_patches.weight"].shape
    side = math.isqrt(weights["pos_embed"].shape[1]) * patch
    if classes is not None and len(weights.get("embed_class.weight", ())) == classes > 0:
        weights["embed_class.weight"] = with_mean_as_null_class(weights["embed_class.weight"])
    for name in ("output.weight", "output.bias"):  # each pixel's prediction may be followed by its variance
        weights[name] = weights[name].unflatten(0, (patch * patch, -1))[:, :channels].flatten(0, 1)

    shape = (channels, side, side)
    head_norm = weights.get("blocks.0.attn.q_norm.weight")
    network = DiT(
        shape,
        width=width,
        depth=len({name.split(".")[1] for name in weights if name.startswith("blocks.")}),
        patch=patch,
        heads=None if head_norm is None else width // len(head_norm),
        mlp_ratio=len(weights["blocks.0.mlp.0.weight"]) / width,
        qk_norm=head_norm is not None,
        classes=max(0, len(weights.get("embed_class.weight", ())) - 1),
    )
    expected = network.state_dict()
    misfits = sorted(expected.keys() ^ weights.keys())
    misfits += [name for name in expected if name in weights and expected[name].shape != weights[name].shape]
    if misfits:
        raise InputError(f"the weights are a transformer's, but not a DiT's: see {misfits[0]}")
    network.load_state_dict(weights)
    return network, shape


def _own_name(name: str) -> str:
    for theirs, ours in _OWN_NAMES.items():
        name = name.replace(theirs, ours)
    return name
