"""What the template says of each voxel before its intensity is seen."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from bidsapp.spatial.grids import Grid
from bidsapp.spatial.images import Volume
from bidsapp.spatial.sampling import coarsened, regrid, tensor
from bidsapp.spatial.template import TISSUES, packaged_atlas, template

_NUCLEI = ((10, 49), (11, 50), (12, 51), (13, 52))
"""The Desikan-Killiany labels of thalamus, caudate, putamen and pallidum."""
_CEREBELLAR_CORTEX = (8, 47)


@cache
def tissue_priors() -> Volume:
    """Shape (x, y, z, 8), at 2 mm: the probabilities of GM, WM and CSF, then those of five structures.

    These are grey matter that is brighter than the cerebral cortex: four nuclei and the cerebellar cortex.
    The template's own maps count much of the nuclei as white matter, so the atlas overrules them there.
    """
    nuclei = [_share(labels) for labels in _NUCLEI]
    grey, white, fluid = (tensor(template(name).data) for name in TISSUES)
    moved = white * torch.stack(nuclei).sum(0).clamp(max=1)
    tissues = [grey + moved, white - moved, torch.maximum(fluid, 1 - grey - white)]
    channels = torch.stack([*tissues, *nuclei, _share(_CEREBELLAR_CORTEX)])
    return Volume(channels.movedim(0, -1).numpy(), template("GM").affine)


def _share(labels: tuple[int, int]) -> Tensor:
    atlas = packaged_atlas("DesikanKilliany").labels
    inside = Volume(np.logical_or(atlas.data == labels[0], atlas.data == labels[1]), atlas.affine)
    return tensor(regrid(coarsened(inside, 2), Grid.of(template("GM"))).data)
