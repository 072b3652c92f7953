"""A model's files, in a folder or on the Hugging Face hub. Weights are fetched only when they are asked for."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from diffprobe.errors import InputError, reading
from diffprobe.progress import DelayedBar

WEIGHT_SUFFIXES = (".ckpt", ".pt", ".pth", ".safetensors")
_SETTINGS = ("*.json", "*.txt", "*.model")
_STEMS = ("diffusion_pytorch_model", "model", "pytorch_model")
# In order of preference. A .bin file is opened for its weights alone.
_FORMATS = [(variant, suffix) for variant in (None, "fp16", "bf16") for suffix in ("safetensors", "bin")]


@dataclass(frozen=True)
class Repository:
    """The files in `folder`, which is a snapshot of `hub_id` if there is one."""

    folder: Path
    hub_id: str | None = None

    @classmethod
    def named(cls, name: str | Path) -> "Repository":
        folder = Path(name).expanduser()
        if folder.is_dir():
            return cls(folder.absolute())
        if not could_be_hub_id(name):
            raise InputError(f"there is no model at {folder}")
        with reading(f"{name} (no such local path, so it was looked up on the Hugging Face hub)"):
            return cls(_download(str(name), _SETTINGS), str(name))

    @property
    def location(self) -> str:
        """What opens it again, from any working folder."""
        return self.hub_id or str(self.folder)

    @property
    def name(self) -> str:
        return self.hub_id or self.folder.resolve().name

    def has(self, file: str) -> bool:
        return (self.folder / file).exists()

    def read(self, file: str) -> dict[str, Any]:
        with reading(self.folder / file):
            return json.loads((self.folder / file).read_bytes())

    def part(self, *subfolders: str) -> "Part | None":
        """The first of these that holds a model. The empty name stands for the folder itself."""
        found = [Part(self, name) for name in subfolders if (self.folder / name / "config.json").exists()]
        return found[0] if found else None


@dataclass(frozen=True)
class Part:
    """One model of a repository: a config.json and its weights."""

    repository: Repository
    subfolder: str

    @property
    def folder(self) -> Path:
        return self.repository.folder / self.subfolder

    @property
    def config(self) -> dict[str, Any]:
        return self.repository.read(str(Path(self.subfolder, "config.json")))

    def build(self, kind: Any, may_lack: Sequence[str] = (), **options: Any) -> Any:
        """A diffusers or transformers class with these weights, in float32 and in evaluation mode.

        Weights whose names start with one of `may_lack` need not be in the file.
        """
        with reading(self.folder), _without_loading_bars(kind):
            variant, suffix = self._fetch_weights()
            model, report = kind.from_pretrained(
                self.folder,
                variant=variant,
                use_safetensors=suffix == "safetensors",
                output_loading_info=True,
                **options,
            )
        missing = sorted(name for name in report["missing_keys"] if not name.startswith(tuple(may_lack)))
        if missing:
            raise InputError(f"{self.folder} lacks weights, such as {missing[0]}")
        return model.float().eval()

    def _fetch_weights(self) -> tuple[str | None, str]:
        """The variant and the suffix of the best files that there are."""
        repository = self.repository
        for variant, suffix in _FORMATS:
            patterns = _weight_patterns(variant, suffix)
            if repository.hub_id is not None:
                prefix = f"{self.subfolder}/" if self.subfolder else ""
                _download(repository.hub_id, [prefix + pattern for pattern in patterns], repository.folder.name)
            if any(any(self.folder.glob(pattern)) for pattern in patterns):
                return variant, suffix
        raise InputError(f"{repository.name} has no .safetensors or .bin weights in {self.subfolder or 'its folder'}")


@contextmanager
def _without_loading_bars(kind: Any) -> Iterator[None]:
    """transformers draws a bar however quickly the weights load."""
    if not kind.__module__.startswith("transformers."):
        yield
        return
    from transformers.utils import logging

    earlier = logging.set_tqdm_hook(lambda make, given, options: make(*given, **options | {"delay": 1}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(earlier)


def _weight_patterns(variant: str | None, suffix: str) -> list[str]:
    """The whole file, or its shards."""
    tag = f".{variant}" if variant else ""
    endings = (f"{tag}.{suffix}", f"{tag}-?????-of-?????.{suffix}")
    return [stem + ending for stem in _STEMS for ending in endings]


def _download(hub_id: str, patterns: Sequence[str], revision: str | None = None) -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(hub_id, revision=revision, allow_patterns=list(patterns), tqdm_class=DelayedBar))


def could_be_hub_id(name: str | Path) -> bool:
    """OWNER/NAME, unless it reads as a mistyped local path."""
    path = Path(name)
    if path.suffix.lower() in (*WEIGHT_SUFFIXES, ".pkl") or path.parent.is_dir():
        return False
    return re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", str(name)) is not None
