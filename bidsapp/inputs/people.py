"""Who is analysed, and what is known of them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsapp.cohort.design import Design


@dataclass(frozen=True)
class People:
    """One row for each usable visit, in the same order in every field but `left_out`."""

    visits: pd.DataFrame
    """participant_id and session_id."""
    first: np.ndarray
    """True for each person's first usable visit: models are fitted on those alone."""
    design: Design
    """A person's visits share one family code."""
    target: pd.Series | None
    """Named after its column: floats, or a categorical of two levels, of which the second counts as 1."""
    clinical: pd.DataFrame
    """Floats or categoricals, with missing values."""
    confounds: pd.DataFrame
    """Those of site, age, sex, head_size and motion that are known, with missing values."""
    left_out: pd.DataFrame
    """participant_id, session_id and reason."""
