"""Independently salient networks (Batta, Abrol and Calhoun): training, saliency, decomposition, verdicts."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bidsapp.isn.estimator import SalientNetworks

__all__ = ["SalientNetworks"]


def __getattr__(name: str) -> Any:
    """Import the estimator, and torch with it, only when it is asked for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from bidsapp.isn.estimator import SalientNetworks

    return SalientNetworks
