"""From what a user asks for to a checked sweep of each model, for `diffprobe.sweep` and for the command."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from diffprobe.datasets import open_data
from diffprobe.datasets.opening import with_training_data
from diffprobe.encoders import Encoder
from diffprobe.runtime.cache import FeatureCache
from diffprobe.runtime.extraction import Extractor
from diffprobe.runtime.latents import LatentStore
from diffprobe.runtime.ranks import Ranks
from diffprobe.sweeps.folder import first_model_in
from diffprobe.sweeps.lineup import Lineup
from diffprobe.sweeps.options import SweepOptions
from diffprobe.sweeps.sweep import Sweep


@dataclass
class Planner:
    """What all models of a sweep share. All but the last field are arguments of `diffprobe.sweep`."""

    data: Any
    options: SweepOptions
    ranks: Ranks
    data_root: str | None = None
    resolution: int | list[int] | None = None
    data_args: dict[str, Any] | None = None
    cache: bool = True
    extractor_kind: type[Extractor] = Extractor

    @cached_property
    def _latent_store(self) -> LatentStore:
        return LatentStore(FeatureCache() if self.cache else None)

    def plan(self, model: Encoder, first_name: str | None = None) -> Sweep:
        """Opens the data for one model, and checks everything."""
        splits = open_data(self.data, model, self.data_root, self.resolution, self.data_args)
        if any(metric.needs_training_data for metric in self.options.metric_objects()):
            splits = with_training_data(splits, model, self.data_root)
        store = self._latent_store
        sweep = Sweep(
            model,
            splits,
            self.options,
            self.ranks,
            store.cache,
            store,
            first_name,
            self.resolution,
            self.extractor_kind,
        )
        sweep.check_conventions()
        return sweep

    def plan_all(self, lineup: Lineup, folder: Path | None) -> tuple[Sweep, Iterator[Sweep]]:
        """The first sweep, and all of them. Each is made when its turn comes, but a mistake in any shows now."""
        first_name = (folder and first_model_in(folder)) or lineup.names[0]
        sweeps = (self.plan(model, first_name) for model in lineup)
        first = next(sweeps)
        for name in lineup.names[1:]:
            self.plan(lineup.first_named(name))
        return first, chain([first], sweeps)
