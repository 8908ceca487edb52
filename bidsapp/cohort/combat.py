"""ComBat's parametric empirical Bayes estimates (Johnson, Li and Rabinovic 2007, section 3)."""

import numpy as np

_TINY = 1e-12


def site_effects(
    site_means: np.ndarray, squares: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The grand mean (features,), and each site's shift and scale (sites, features), in the features' units.

    The arguments, each (sites, features), are the sites' least-squares intercepts, their sums of squared
    residuals and their numbers of observed values.
    """
    observed = np.maximum(counts.sum(axis=0), 1)
    grand_mean = (counts * site_means).sum(axis=0) / observed
    spread = np.sqrt(squares.sum(axis=0) / observed)
    varies = spread > 1e-6 * np.abs(grand_mean) + _TINY
    shift, scale = np.zeros_like(site_means), np.ones_like(site_means)
    for site, n in enumerate(counts):
        known = varies & (n > 1)
        if known.any():
            gamma = (site_means[site] - grand_mean)[known] / spread[known]
            gamma, delta2 = _shrink(gamma, squares[site, known] / spread[known] ** 2, n[known])
            shift[site, known], scale[site, known] = gamma * spread[known], np.sqrt(np.maximum(delta2, 1e-4))
    return grand_mean, shift, scale


def _shrink(gamma_hat: np.ndarray, squares: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Equation 3.1: one site's posterior location and variance, under priors fitted across features."""
    delta2 = squares / (n - 1)
    if len(gamma_hat) < 3:
        return gamma_hat, delta2
    gamma_bar, tau2 = gamma_hat.mean(), gamma_hat.var(ddof=1)
    mean, variance = delta2.mean(), max(delta2.var(ddof=1), _TINY)
    shape, rate = mean**2 / variance + 2, mean**3 / variance + mean
    for _ in range(200):
        gamma = (n * tau2 * gamma_hat + delta2 * gamma_bar) / (n * tau2 + delta2 + _TINY)
        previous, delta2 = delta2, (rate + (squares + n * (gamma_hat - gamma) ** 2) / 2) / (n / 2 + shape - 1)
        if np.allclose(previous, delta2, rtol=1e-6):
            break
    return gamma, delta2
