"""Where a model comes from."""

from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Provenance:
    """What the results table says of a model, and what is known of its training.

    Attributes:
        data: Rebuilds the data that it was trained on.
        training_data: The fingerprint of those samples.
        started_from: The name of the model that its training began with, which may have seen other samples.
        prompt: The text that it gets in place of the null condition.
        source: The run that it was opened from. All checkpoints of a run share it.
    """

    name: str = "model"
    step: int | None = None
    seed: int | None = None
    subset_size: int | None = None
    data: dict[str, Any] | None = None
    training_data: str | None = None
    started_from: str | None = None
    prompt: str | None = None
    source: str | None = field(default=None, compare=False)

    def for_checkpoint(self) -> dict[str, Any]:
        """The entries `provenance` and `training_data` of a checkpoint."""
        own = asdict(self)
        del own["source"]
        return {"training_data": own.pop("training_data"), "provenance": own}

    @classmethod
    def of_checkpoint(cls, stored: dict[str, Any], source: str | None = None) -> "Provenance":
        return cls(**stored["provenance"], training_data=stored["training_data"], source=source)
