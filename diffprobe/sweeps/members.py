"""Which models a sweep's folder holds, and whether another may join them."""

from dataclasses import dataclass
from typing import Any

from diffprobe.files import Difference, described, differences

_OF_THE_MODEL = ("model", "weights", "precision", "seed", "shape")


@dataclass(frozen=True)
class Member:
    """One model at one step, with the protocol that it was measured under and the run that it came from."""

    protocol: dict[str, Any]
    step: int | None = None
    source: str | None = None

    @property
    def name(self) -> str:
        return self.protocol["model"]

    def is_at(self, other: "Member") -> bool:
        """Whether the two would fill the same rows."""
        return (self.name, self.step) == (other.name, other.step)

    def has_samples_of(self, other: "Member") -> bool:
        """Image files are scaled to each model, and the seed picks the shots."""
        return self.protocol["shape"] == other.protocol["shape"] and (
            not self.protocol["shots"] or self.protocol["seed"] == other.protocol["seed"]
        )


def objection(members: list[Member], new: Member) -> str | None:
    """Why the rows of `new` must not stand beside those of the members, if there is a reason."""
    for member in members:
        if changes := _changes(member, new):
            return described(changes)
    is_known = any(member.is_at(new) for member in members)
    sources = {member.source for member in members if member.name == new.name}
    if sources and not is_known and new.source is not None and new.source not in sources:
        return f"its {new.name} is of another run; give this one a name"
    return None


def joined(members: list[Member], new: Member) -> list[Member]:
    if any(member.is_at(new) for member in members):
        return [new if member.is_at(new) else member for member in members]
    return [*members, new]


def _changes(member: Member, new: Member) -> list[Difference]:
    """Data are known by their content where that can be compared, since they may have moved to another name."""
    ignored = ["dataset"] if member.is_at(new) or member.has_samples_of(new) else ["data"]
    if not member.is_at(new):
        ignored += _OF_THE_MODEL
    return [change for change in differences(member.protocol, new.protocol) if change.key not in ignored]
