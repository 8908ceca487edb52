import json

import numpy as np
import pytest

from bidsapp.cohort.storage import load_model, save_model
from bidsapp.errors import DataError


def test_a_model_comes_back_whole_and_a_later_format_is_refused(tmp_path):
    weights = np.arange(6.0).reshape(2, 3).T
    save_model(tmp_path, "demc", {"k": 3}, {"weights": weights})
    description, arrays = load_model(tmp_path, "demc")
    np.testing.assert_array_equal(arrays["weights"], weights)
    with pytest.raises(DataError, match="of kind demc, not isn"):
        load_model(tmp_path, "isn")
    (tmp_path / "model.json").write_text(json.dumps(description | {"format_version": 99}))
    with pytest.raises(DataError, match="has format 99"):
        load_model(tmp_path, "demc")
