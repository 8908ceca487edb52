"""Telling which tool wrote each folder given to ``--derivatives``."""

import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from bidsapp.errors import DataError, MissingInputError, UsageError
from bidsapp.files import read_json
from bidsapp.inputs.derivatives import spm
from bidsapp.inputs.derivatives.listing import plain_label, walk

_SIGNATURES = {
    "fMRIPrep": r"sub-.*_(desc-preproc_bold\.nii|desc-confounds_|label-GM_probseg|from-T1w_to-MNI).*",
    "FreeSurfer": r"(aseg|[lr]h\.aparc)\.stats",
    "XCP-D": r"sub-.*_(stat|measure)-pearsoncorrelation_.*(relmat|conmat)\.tsv",
    "giga_connectome": r"sub-.*_meas-PearsonCorrelation_.*relmat\.tsv",
    "SPM": spm.MAP.pattern,
}
TOOLS = ("fMRIPrep", "sMRIPrep", "FreeSurfer", "CAT12", "SPM", "XCP-D", "giga_connectome")
_MOST_FILES_SEARCHED = 50_000


class Source(NamedTuple):
    tool: str
    """One of `TOOLS`."""
    root: Path
    version: str
    """The major and minor release, where the folder states it."""

    @property
    def release(self) -> str:
        return f"{self.tool} {self.version}".strip()


def open_source(given: str) -> Source:
    """Recognise ``[PACKAGE=]DIR``. A package that is none of `TOOLS` is only the user's name for it."""
    package, _, folder = ("", "", given) if Path(given).exists() or "=" not in given else given.partition("=")
    root = Path(folder).expanduser().absolute()
    if not root.is_dir():
        raise MissingInputError(f"The derivatives folder {folder} does not exist.")
    generator, version = _generated_by(root)
    if generator == "neurolatent":
        raise UsageError(f"{folder} holds neurolatent's own results: give it as the output folder.")
    described = _known(generator)
    tool = _known(package) or described or _by_contents(root)
    return Source(tool, root, version if tool == described else "")


def _known(name: str) -> str | None:
    plain = plain_label(name.partition(" - ")[0]).lower()
    return next((tool for tool in TOOLS if re.fullmatch(rf"{plain_label(tool).lower()}\d*", plain)), None)


def _generated_by(root: Path) -> tuple[str, str]:
    path = root / "dataset_description.json"
    description = read_json(path) if path.is_file() else {}
    match description:
        case {"GeneratedBy": [dict() as tool, *_]} | {"PipelineDescription": dict() as tool}:
            version = re.search(r"\d+\.\d+", str(tool.get("Version")))
            return str(tool.get("Name")), version[0] if version else ""
    return "", ""


def _by_contents(root: Path) -> str:
    for _, name in islice(walk(root, (), spm.DEPTH), _MOST_FILES_SEARCHED):
        for tool, signature in _SIGNATURES.items():
            if re.fullmatch(signature, name):
                return tool
    raise DataError(
        f"{root} holds no results that can be used. --derivatives takes the output folder of "
        f"{', '.join(TOOLS)}; give tables, such as those of aparcstats2table, to --features."
    )
