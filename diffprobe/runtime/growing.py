"""An extractor for samples that grow from one call to the next."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from diffprobe.runtime.extraction import Extractor, ForwardPass, Outlet


@dataclass(frozen=True)
class _Known:
    """`features` (N, ...) of the samples whose rows in their storage are `ids` (N,)."""

    ids: Tensor
    features: Tensor

    def of(self, ids: Tensor) -> Tensor:
        ordered, order = self.ids.sort()
        return self.features[order[torch.searchsorted(ordered, ids.contiguous())]]


@dataclass(frozen=True)
class _Place:
    role: str
    sigma: float | None
    input: str
    outlet: Outlet

    @classmethod
    def of(cls, forward_pass: ForwardPass, outlet: Outlet) -> "_Place":
        return cls(forward_pass.split.role, forward_pass.sigma, forward_pass.input, outlet)


class GrowingExtractor(Extractor):
    """It remembers each sample's features, so that a larger split costs only its new samples.

    All splits that it is given must be of one data set. Its methods are collective.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._known: dict[_Place, _Known] = {}

    def recall(self, forward_pass: ForwardPass, outlets: Sequence[Outlet]) -> None:
        """Takes what a sweep has left of this pass in the cache."""
        for outlet, features in self.cached(forward_pass, outlets).items():
            self._learn(_Place.of(forward_pass, outlet), forward_pass.split.index, features)

    def extract(self, forward_pass: ForwardPass, outlets: Sequence[Outlet]) -> dict[Outlet, Tensor]:
        split = forward_pass.split
        places = {outlet: _Place.of(forward_pass, outlet) for outlet in outlets}
        lacks = {outlet: self._lacks(place, split.index) for outlet, place in places.items()}
        incomplete = [outlet for outlet in outlets if lacks[outlet].any()]
        new = split.take(torch.stack(list(lacks.values())).any(0))
        if incomplete:
            for outlet, features in super().extract(replace(forward_pass, split=new), incomplete).items():
                self._learn(places[outlet], new.index, features)
        self.advance(len(split) - len(new))
        return {outlet: self._known[place].of(split.index) for outlet, place in places.items()}

    def share(self, forward_pass: ForwardPass, outlet: Outlet) -> None:
        """Puts a whole pass in the cache, where a sweep would look for it."""
        if self.cache is not None:
            features = self.extract(forward_pass, [outlet])[outlet]
            self.cache.put_on_writer({self._keys(forward_pass, [outlet])[outlet]: features}, self.ranks)

    def forget(self, sigma: float | None, kind: str, outlet: Outlet) -> None:
        for place in list(self._known):
            if (place.sigma, place.input, place.outlet) == (sigma, kind, outlet):
                del self._known[place]

    def _lacks(self, place: _Place, ids: Tensor) -> Tensor:
        if place not in self._known:
            return torch.ones_like(ids, dtype=torch.bool)
        return ~torch.isin(ids, self._known[place].ids)

    def _learn(self, place: _Place, ids: Tensor, features: Tensor) -> None:
        if known := self._known.get(place):
            ids = torch.cat([known.ids, ids])
            features = torch.cat([known.features, features])
        self._known[place] = _Known(ids, features)
