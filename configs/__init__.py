"""The shipped configs, and YAML read as people write it."""

import re
from pathlib import Path
from typing import Any

import yaml

from diffprobe.errors import InputError, reading

SHIPPED = Path(__file__).parent


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, and leaves dates and times of day as text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        lines: dict[str, int] = {}
        for key, _ in node.value:
            line = key.start_mark.line + 1
            if isinstance(key.value, str) and key.value in lines:
                problem = f"the key {key.value!r} is a duplicate of the one on line {lines[key.value]}"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            lines[str(key.value)] = line
        return super().construct_mapping(node, deep)


def _number(loader: Any, node: Any) -> int | float | str:
    """YAML 1.1 reads 1e5 as text and 010 as eight. Here both are what they look like, and 1e5 is a count."""
    text = node.value.replace("_", "")
    if ":" in text:
        return node.value
    if re.fullmatch(r"[-+]?\d+", text):
        return int(text)
    if "e" in text.lower() and "x" not in text and float(text).is_integer():
        return int(float(text))
    return loader.construct_yaml_int(node) if node.tag.endswith("int") else loader.construct_yaml_float(node)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)
_Loader.add_constructor("tag:yaml.org,2002:int", _number)
_Loader.add_constructor("tag:yaml.org,2002:float", _number)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def read_value(text: str) -> Any:
    value = yaml.load(text, _Loader)
    is_text_with_a_colon = isinstance(value, dict) and not any(value.values()) and text.strip().endswith(":")
    return text if is_text_with_a_colon else value


def shipped_names() -> list[str]:
    names = [path.relative_to(SHIPPED).with_suffix("").as_posix() for path in SHIPPED.rglob("*.yaml")]
    return sorted(name for name in names if not name.startswith("scale/"))


def read_config(name: str) -> dict[str, Any]:
    """A file, or else a shipped config such as molrg/diffusion."""
    path = Path(name).expanduser()
    if not path.is_file():
        path = SHIPPED / f"{name.removeprefix('configs/').removesuffix('.yaml')}.yaml"
    if not path.is_file():
        raise InputError(f"there is no config {name!r}; give a file or one of {', '.join(shipped_names())}")
    with reading(path):
        try:
            content = yaml.load(path.read_bytes(), _Loader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else "?"
            raise InputError(f"{path}, line {line}: {error.problem}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} is empty, or not a mapping of options")
    return content


def merged(*configs: dict[str, Any]) -> dict[str, Any]:
    """Later values replace earlier ones; mappings are merged. A dotted key stands for nested ones."""
    result: dict[str, Any] = {}
    for config in configs:
        for dotted_key, given in config.items():
            key, _, rest = dotted_key.partition(".")
            value = {rest: given} if rest else given
            if isinstance(value, dict):
                before = result.get(key)
                value = merged(before if isinstance(before, dict) else {}, value)
            result[key] = value
    return result


def flattened(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """By dotted key, as in flags. A class is its short name, and a list is text."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, dict):
            flat |= flattened(value, prefix if key == "init_args" else f"{prefix}{key}.")
        elif key == "class_path":
            flat[prefix.rstrip(".")] = value.rpartition(".")[2]
        else:
            flat[prefix + key] = str(value) if isinstance(value, list) else value
    return flat


def class_and_arguments(component: str | dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """A config names an object by its class alone, or by `class_path` and `init_args`."""
    if isinstance(component, str):
        return component, {}
    return component.get("class_path", ""), component.get("init_args") or {}
