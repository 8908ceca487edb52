"""The files of one visit."""

from pathlib import Path

from bidsapp.spatial.template import SPACE
from bidsapp.visits import Visit

# The first part is the folder, and the second follows the visit's own entities in the file name.
FILES = {
    "mask": ("anat", "desc-brain_mask.nii.gz"),
    "corrected_t1w": ("anat", "desc-preproc_T1w.nii.gz"),
    "tissue": ("anat", "label-{tissue}_probseg.nii.gz"),
    "to_template": ("anat", "from-T1w_to-{space}_mode-image_xfm.nii.gz"),
    "from_template": ("anat", "from-{space}_to-T1w_mode-image_xfm.nii.gz"),
    "warped_t1w": ("anat", "space-{space}_desc-preproc_T1w.nii.gz"),
    "modulated": ("anat", "space-{space}_label-GM_desc-modulated_probseg.nii.gz"),
    "smoothed": ("anat", "space-{space}_label-GM_desc-smoothed_probseg.nii.gz"),
    "morphometry": ("anat", "atlas-{atlas}_morph.tsv"),
    "boldref": ("func", "task-{task}_space-{space}_boldref.nii.gz"),
    "alignment": ("func", "task-{task}_desc-alignment_timeseries.tsv"),
    "confounds": ("func", "task-{task}_desc-confounds_timeseries.tsv"),
    "clean_bold": ("func", "task-{task}_space-{space}_desc-denoised_bold.nii.gz"),
    "timeseries": ("func", "task-{task}_atlas-{atlas}_stat-mean_timeseries.tsv"),
    "connectome": ("func", "task-{task}_atlas-{atlas}_stat-pearsoncorrelation_relmat.tsv"),
}


def visit_file(output_dir: Path, visit: Visit, kind: str, **entities: str) -> Path:
    """Where one of `FILES` belongs. The space is the template's unless another is given."""
    folder, name = FILES[kind]
    return output_dir.joinpath(
        *visit.parts, folder, f"{visit}_{name.format_map({'space': SPACE} | entities)}"
    )


def any_name(visit: Visit, kind: str) -> str:
    """A glob that matches the name of one of `FILES` in every space, task and atlas."""
    return f"{visit}_{FILES[kind][1].format(space='*', task='*', atlas='*', tissue='*')}"


def any_sidecar(visit: Visit, kind: str) -> str:
    """A glob that matches the sidecar of one of `FILES` in every space, task and atlas."""
    return f"{any_name(visit, kind).partition('.')[0]}.json"
