import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from bidsapp.cohort import splits

families = st.lists(st.integers(1, 4), min_size=10, max_size=40).map(
    lambda sizes: np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
)
generators = st.integers(0, 999).map(np.random.default_rng)


def together(values, family):
    return pd.Series(values).groupby(family).nunique().max() == 1


@given(families, st.integers(2, 10), generators)
def test_folds_keep_families_whole_and_are_alike_in_size(family, n_folds, rng):
    folds = splits.assign_folds(family, n_folds, rng, rng.random(len(family)))
    sizes = np.bincount(folds, minlength=n_folds)
    assert together(folds, family)
    assert sizes.min() > 0
    assert np.ptp(sizes) <= 4


@given(generators)
def test_folds_share_out_a_rare_class(rng):
    rare = np.arange(100) < 10
    assert list(np.bincount(splits.assign_folds(np.arange(100), 5, rng, rare)[rare])) == [2] * 5


@given(families, generators)
def test_resamples_keep_families_whole(family, rng):
    assert together(splits.bootstrap_weights(family, 1, rng)[0], family)
    assert sorted(family[splits.one_per_family(family, rng)]) == sorted(set(family))


@given(families, generators)
def test_permutations_move_whole_families(family, rng):
    for order in splits.permutations(family, 3, rng):
        assert sorted(order) == list(range(len(family)))
        assert together(family[order], family)
