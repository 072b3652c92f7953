"""What a frozen auto-encoder or reference network makes of a split. That is the same at every level and step."""

from collections.abc import Callable

from torch import Tensor

from diffprobe.runtime.cache import CacheKey, FeatureCache
from diffprobe.runtime.ranks import Ranks


class LatentStore:
    """Keeps latents for as long as it lives, and in the cache if there is one. Models may share it."""

    def __init__(self, cache: FeatureCache | None = None) -> None:
        self.cache = cache
        self._arrays: dict[CacheKey, Tensor] = {}

    def get(self, key: CacheKey, encode: Callable[[], Tensor], ranks: Ranks) -> Tensor:
        """Calls `encode` if they are nowhere to be found. Collective."""
        if key not in self._arrays:
            self._arrays[key] = encode() if self.cache is None else self.cache.get_or_make(key, encode, ranks)
        return self._arrays[key]
