"""What the user says about a table's model, in a command or an estimator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jaxnn import require
from jaxnn.models import MODULATED
from jaxnn.tables.schema import Schema

_NETWORKS = ("mlp", *MODULATED)
_FOR_NETWORKS = ("hidden", "activation", "epochs", "learning_rate", "batch_size")


@dataclass(frozen=True)
class Settings:
    """What is left at None takes the model's default."""

    model: str | None = None
    hidden: Sequence[int] | None = None
    activation: str | None = None
    l2: Any = None  # A number, or "cv".
    epochs: int | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    balanced: bool = False
    seed: int = 0
    progress: bool | None = None

    @property
    def is_network(self) -> bool:
        return self.model in _NETWORKS

    def for_estimator(self) -> dict[str, Any]:
        """As a table estimator's arguments."""
        names = {"seed": "random_state", "progress": "verbose"}
        return {names.get(name, name): value for name, value in vars(self).items()}

    def settled(self, schema: Schema, option: Callable[[str], str]) -> Settings:
        """With a model, and refused if they clash. `option` spells a setting for a message."""
        regression = "logistic" if schema.classes else "linear"
        model = self.model or ("uesmann" if schema.modulator else regression)
        if not (self.model or schema.modulator) and (self.hidden or self.activation):
            model = "mlp"
        if model in ("linear", "logistic") and model != regression:
            raise ValueError(f"the model {model} does not suit this task; use {regression}")
        require.choice("model", model, ("auto", regression, *_NETWORKS))
        if (model in MODULATED) != bool(schema.modulator):
            raise ValueError(
                f"{option('modulator')} goes with the model {' or '.join(MODULATED)}, and they "
                "need it"
            )
        given = [name for name in _FOR_NETWORKS if getattr(self, name) is not None]
        if given and model not in _NETWORKS:
            raise ValueError(f"{option(given[0])} is for networks such as mlp, and not for {model}")
        if self.l2 is not None and model == "auto":
            raise ValueError(f"{option('l2')} is not for the model auto, which chooses its own")
        if self.l2 == "cv" and model != regression:
            raise ValueError(f"{option('l2')} cv is for a regression, and not for {model}")
        if self.balanced and not schema.classes:
            raise ValueError(f"{option('balanced')} is for classification, not for a regression")
        return replace(self, model=model, seed=require.seed("seed", self.seed))
