"""Grey-matter volumes of the Desikan-Killiany regions."""

from functools import cache

import numpy as np
from scipy import ndimage

from bidsapp.spatial.grids import SPM_GRID, Grid, resample
from bidsapp.spatial.images import Volume
from bidsapp.spatial.template import REGIONAL_ATLAS, Atlas, packaged_atlas

REACH = 6.0
"""How far a label of cortex is extended, in mm."""

_NUCLEI = (10, 11, 12, 13, 17, 18, 26, 28, 49, 50, 51, 52, 53, 54, 58, 60)
"""Thalamus to ventral diencephalon, with hippocampus and amygdala. Their labels are ample as they are."""
_CEREBELLAR_CORTEX = (8, 47)
_UNREPORTED = (16, 31, 63, 1000, 2000)
"""Brain stem, choroid plexus and the medial wall keep their own grey matter out of their neighbours."""


@cache
def grey_regions() -> Atlas:
    """The grey-matter regions on `SPM_GRID`, those of cortex extended to the voxels nearest to them.

    The atlas's cortex is a thin ribbon that would miss half of a person's grey matter.
    """
    atlas = packaged_atlas(REGIONAL_ATLAS)
    regions = {
        label: name
        for label, name in atlas.regions.items()
        if label in _NUCLEI + _CEREBELLAR_CORTEX or (label > 1000 and label not in _UNREPORTED)
    }
    labels = resample(atlas.labels, SPM_GRID, order=0).data
    distance, nearest = ndimage.distance_transform_edt(
        ~np.isin(labels, [*regions, *_UNREPORTED]), SPM_GRID.spacing, return_indices=True
    )
    extended = labels[tuple(nearest)]
    extended[(distance > np.where(np.isin(extended, _NUCLEI), 0, REACH)) | np.isin(extended, _UNREPORTED)] = 0
    return Atlas(REGIONAL_ATLAS, Volume(extended, SPM_GRID.affine), regions)


def regional_volumes(modulated: Volume) -> dict[str, float]:
    """The mm3 of each region, from a modulated grey-matter map on any grid of the template's space."""
    atlas, grid = grey_regions(), Grid.of(modulated)
    labels = atlas.labels
    if grid.shape != SPM_GRID.shape or not np.allclose(grid.affine, SPM_GRID.affine):
        labels = resample(labels, grid, order=0)
    sums = np.bincount(labels.data.ravel(), modulated.data.ravel(), max(atlas.regions) + 1)
    return {name: 1000 * grid.voxel_ml * float(sums[label]) for label, name in atlas.regions.items()}
