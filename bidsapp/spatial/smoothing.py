"""Gaussian smoothing, stated as its full width at half maximum."""

from nibabel.affines import voxel_sizes
from nibabel.processing import fwhm2sigma
from scipy import ndimage

from bidsapp.spatial.images import Volume


def smooth(volume: Volume, fwhm: float) -> Volume:
    """Smooth a 3D volume by `fwhm` mm, taking it to be zero outside its grid."""
    sigma = fwhm2sigma(fwhm) / voxel_sizes(volume.affine)
    return Volume(ndimage.gaussian_filter(volume.data, sigma, mode="constant"), volume.affine)
