"""The columns and measures of the anatomical results that are read in from other tools."""

from bidsapp.outputs.tables import Column

MORPHOMETRY_COLUMNS = {
    "name": Column("The region"),
    "volume": Column("The region's volume; in the cortex, that of its grey matter", "mm^3"),
    "thickness": Column("Mean cortical thickness", "mm"),
    "area": Column("Area of the white surface", "mm^2"),
}
MEASURES = {
    "head_size": Column("Intracranial volume", "mL"),
    "gm_volume": Column("Grey-matter volume", "mL"),
    "cat12_quality": Column("CAT12's weighted image quality rating; under 60 is its grade E or F", "%"),
    "surface_holes": Column("Holes in FreeSurfer's surfaces before they were mended; more is worse"),
}
