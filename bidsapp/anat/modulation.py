"""Bringing a tissue map to template space with its volume kept."""

from bidsapp.spatial.grids import SPM_GRID
from bidsapp.spatial.images import Volume
from bidsapp.spatial.warps import Warp


def modulate(tissue: Volume, to_template: Warp) -> Volume:
    """A native tissue map on `SPM_GRID`, times the Jacobian of the whole warp, its affine part included."""
    warp = to_template.on(SPM_GRID)
    return Volume(warp.apply(tissue).data * warp.jacobian().clip(min=0), SPM_GRID.affine)
