"""The order of the steps, and the thin functions that load, call and save."""

import os

# Otherwise nipype looks online for a newer release of itself.
os.environ.setdefault("NIPYPE_NO_ET", "1")
