"""The models of one sweep, under names that keep their rows apart."""

import copy
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path

from diffprobe.encoders import Encoder, Provenance
from diffprobe.errors import InputError
from diffprobe.files import distinct_ending
from diffprobe.loading import load_with
from diffprobe.loading.checkpoints import checkpoints_of
from diffprobe.loading.options import LoadOptions
from diffprobe.results.table import REFERENCE_PREFIXES
from diffprobe.runtime.fingerprints import model_fingerprint

ModelLike = Encoder | str | Path


@dataclass(frozen=True)
class _Entry:
    model: ModelLike
    provenance: Provenance


class Lineup:
    """Several models are each opened once to check them, and again when their turn comes, so that few are in memory."""

    def __init__(
        self,
        models: ModelLike | Sequence[ModelLike],
        options: LoadOptions | None = None,
        name: str | None = None,
        step: int | None = None,
        all_checkpoints: bool = False,
    ) -> None:
        self.options = options or LoadOptions()
        given = _listed(models, all_checkpoints)
        if len(given) == 1:
            model = self._open(given[0])
            entries = [_Entry(model, model.provenance)]
        else:
            entries = self._distinct(given)
        self._entries = _named_apart(_as_asked(entries, name, step))

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(entry.provenance.name for entry in self._entries))

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Encoder]:
        return map(self._model_of, self._entries)

    def first_named(self, name: str) -> Encoder:
        return self._model_of(next(entry for entry in self._entries if entry.provenance.name == name))

    def _model_of(self, entry: _Entry) -> Encoder:
        model = copy.copy(self._open(entry.model))  # the caller's object keeps its own name
        model.provenance = entry.provenance
        return model

    def _open(self, given: ModelLike) -> Encoder:
        return given if isinstance(given, Encoder) else load_with(given, self.options)

    def _distinct(self, given: Sequence[ModelLike]) -> list[_Entry]:
        """A run's last checkpoint is often also there under its step."""
        entries: dict[object, _Entry] = {}
        for each in given:
            model = self._open(each)
            identity = (model.provenance.name, model.provenance.step, model_fingerprint(model))
            entries.setdefault(identity, _Entry(each, model.provenance))
        return list(entries.values())


def _listed(models: ModelLike | Sequence[ModelLike], all_checkpoints: bool) -> list[ModelLike]:
    given = list(models) if isinstance(models, list | tuple) else [models]
    if not given:
        raise InputError("the list of models is empty")
    found: list[ModelLike] = []
    for model in given:
        if not isinstance(model, ModelLike):
            raise InputError(f"a {type(model).__name__} is no denoiser; pass it through diffprobe.wrap or wrap_encoder")
        if not all_checkpoints:
            found.append(model)
        elif isinstance(model, Encoder):
            raise InputError("all_checkpoints needs a run's folder, not a model that is already open")
        else:
            found += checkpoints_of(model)
    return found


def _changed(entry: _Entry, **changes: object) -> _Entry:
    return _Entry(entry.model, replace(entry.provenance, **changes))  # type: ignore[arg-type]


def _as_asked(entries: list[_Entry], name: str | None, step: int | None) -> list[_Entry]:
    if step is not None:
        if not isinstance(step, Integral) or step < 0:
            raise InputError(f"step must be a whole number from 0, not {step!r}")
        if len(entries) > 1:
            raise InputError("step is for one model; several checkpoints each know their own")
        entries = [_changed(entries[0], step=int(step))]
    if name is None:
        return entries
    if not isinstance(name, str) or not name.strip() or name.startswith(REFERENCE_PREFIXES):
        raise InputError(f"name must be text that does not start with {' or '.join(REFERENCE_PREFIXES)}, not {name!r}")
    if len({entry.provenance.step for entry in entries}) < len(entries):
        raise InputError("name is for one model, or for checkpoints of different steps")
    return [_changed(entry, name=name, source=None) for entry in entries]


def _named_apart(entries: list[_Entry]) -> list[_Entry]:
    """Runs of one name are called by their folders. What still cannot be told apart is numbered."""
    named = []
    uses: Counter[tuple[str, int | None]] = Counter()
    for entry in entries:
        own = entry.provenance
        sources = {other.provenance.source for other in entries if other.provenance.name == own.name}
        name = own.name
        if own.source is not None and len(sources) > 1:
            name = distinct_ending(own.source, filter(None, sources))
        uses[name, own.step] += 1
        count = uses[name, own.step]
        named.append(_changed(entry, name=name if count == 1 else f"{name} ({count})"))
    return named
