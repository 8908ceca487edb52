import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bidsapp.cohort.associations import associate, false_discovery_rate
from bidsapp.cohort.design import Design


def effect(a, b, design=None, partial=False, n_draws=400):
    design = design or Design.of(len(a))
    return associate(pd.Series(a), pd.Series(b), design, partial=partial, seed=0, n_draws=n_draws)


def test_each_measure_matches_its_textbook_form():
    rng = np.random.default_rng(0)
    x, kind, other = rng.normal(size=90), rng.choice(list("abc"), 90), rng.choice(list("wxyz"), 90)
    y = rng.normal(size=90) - 0.2 * x + (kind == "a")
    assert effect(x, y).effect == pytest.approx(stats.pearsonr(x, y).statistic)
    assert effect(x, y, n_draws=5000).p_value == pytest.approx(stats.pearsonr(x, y).pvalue, abs=0.02)
    assert effect(kind, y).effect == pytest.approx(
        pd.Series(y).groupby(kind).transform("mean").var() / y.var(ddof=1)
    )
    assert effect(kind, other).effect == pytest.approx(
        stats.contingency.association(pd.crosstab(kind, other))
    )


@pytest.mark.parametrize("cause", ["site", "family"])
def test_p_values_hold_their_level_when_people_are_alike(cause):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(20), 3)
    design = Design.of(60, **{cause: group})
    draws = rng.normal(size=(150, 2, 20))[..., group] + 0.3 * rng.normal(size=(150, 2, 60))
    p_values = [effect(a, b, design, partial=True, n_draws=99).p_value for a, b in draws]
    assert np.mean(np.array(p_values) <= 0.05) <= 0.09


def test_a_variable_without_variation_is_not_tested():
    assert np.isnan(effect(np.ones(10), np.arange(10.0)).p_value)
    np.testing.assert_allclose(false_discovery_rate([0.01, np.nan, 0.5]), [0.02, np.nan, 0.5])
