"""The layer that a network's author would call its middle."""

import math
import re
from collections.abc import Mapping

from diffprobe.encoders.submodules import is_named_middle

_DECODER = re.compile(r"(^|[._])(up|dec|out)", re.IGNORECASE)


def find_bottleneck(positions: Mapping[str, tuple[int, ...]], token_counts: Mapping[str, int]) -> str | None:
    """The last layer that is named so, the middle block of a transformer, or the encoder's last and smallest map.

    Args:
        positions: For each layer in forward order, the sides of its map, or nothing if it has none.
        token_counts: The number of tokens, for those layers that give tokens.
    """
    named = [layer for layer in positions if is_named_middle(layer)]
    if named:
        return named[-1]
    blocks = _longest_list(list(token_counts))
    if len(blocks) > 1 and len({token_counts[layer] for layer in blocks}) == 1:
        return blocks[len(blocks) // 2]
    areas = {layer: math.prod(size) for layer, size in positions.items() if size}
    if len(set(areas.values())) < 2:
        return None
    smallest = [layer for layer in areas if areas[layer] == min(areas.values())]
    in_encoder = [layer for layer in smallest if not _is_in_decoder(layer, areas)]
    return (in_encoder or smallest)[-1]


def _owner(layer: str) -> str:
    return layer.rpartition(".")[0]


def _longest_list(layers: list[str]) -> list[str]:
    """The largest group of layers that are the numbered items of one list."""
    numbered = [layer for layer in layers if layer.rpartition(".")[2].isdigit()]
    groups = [[layer for layer in numbered if _owner(layer) == owner] for owner in dict.fromkeys(map(_owner, numbered))]
    return max(groups, key=len, default=[])


def _is_in_decoder(layer: str, areas: Mapping[str, int]) -> bool:
    """By its name, or because its list goes on to larger maps."""
    layers = list(areas)
    later = layers[layers.index(layer) + 1 :]
    grows = any(_owner(other) == _owner(layer) and areas[other] > areas[layer] for other in later)
    return _DECODER.search(layer) is not None or (grows and "." in layer)
