"""Settings of the clustering."""

from typing import Annotated, Any, Literal

from pydantic import Field

from bidsapp.settings.base import Section


class DemcSettings(Section):
    n_clusters: Literal["auto"] | Annotated[int, Field(ge=2)] = Field(
        "auto", description="The number of clusters"
    )


PAPER: dict[str, Any] = {}
