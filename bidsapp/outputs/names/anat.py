"""What the measures of a T1w image mean."""

from bidsapp.outputs.tables import Column

MEASURES = {
    "head_size": Column("Intracranial volume", "mL"),
    "gm_volume": Column("Grey-matter volume", "mL"),
    "wm_volume": Column("White-matter volume", "mL"),
    "csf_volume": Column("The rest of the intracranial volume: CSF, with meninges and vessels", "mL"),
    "gm_fraction": Column("Grey matter as a share of the intracranial volume"),
    "wm_fraction": Column("White matter as a share of the intracranial volume"),
    "template_match": Column("Correlation of the warped scan with the template, within the template's brain"),
    "contrast": Column("How much darker grey matter is than white, as a share of white"),
    "cnr": Column("The difference between grey and white matter, over the spread within them"),
    "coverage": Column("The share of the template's brain that the image holds"),
    "cut_area": Column("White matter that borders on the edge of the image or on blank space", "cm^2"),
    "background": Column("The intensity of the air round the head, as a share of white matter's"),
    "elongation": Column("The affine alignment's largest stretch over its smallest"),
}
