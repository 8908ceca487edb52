"""Settings of the salient networks."""

from typing import Any, Literal

from pydantic import Field, PositiveInt

from bidsapp.settings.base import Section


class IsnSettings(Section):
    model: Literal["compact", "alexnet"] = Field("compact", description="The convolutional network")
    n_networks: Literal["auto"] | PositiveInt = Field("auto", description="The order of the ICA")
    n_folds: int = Field(10, ge=2, description="Folds of the cross-validation")


PAPER: dict[str, Any] = {"model": "alexnet", "n_networks": 10}
