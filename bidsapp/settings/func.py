"""Settings of the connectomes."""

from pydantic import Field

from bidsapp.settings.base import Section


class FuncSettings(Section):
    atlas: str = Field("Schaefer100", description="A packaged atlas, one from TemplateFlow, or a file")
    denoise: str = Field("scrubbing", description="One of nilearn's denoising strategies")
    save_bold: bool = Field(False, description="Keep the clean series in MNI space, for group ICA")
