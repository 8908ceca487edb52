"""Deep embedded multimodal clustering."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bidsapp.demc.estimator import DEMC

__all__ = ["DEMC"]


def __getattr__(name: str) -> Any:
    if name != "DEMC":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from bidsapp.demc.estimator import DEMC

    return DEMC
