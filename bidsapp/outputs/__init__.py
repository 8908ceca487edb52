"""The derivatives dataset: its file names, and how it is written and read back."""
