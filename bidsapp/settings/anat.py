"""Settings of the grey-matter maps."""

from pydantic import Field

from bidsapp.settings.base import Section


class AnatSettings(Section):
    fwhm: float = Field(12.0, ge=0, le=30, description="Smoothing of the grey-matter maps, in mm")
