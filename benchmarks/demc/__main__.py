"""Measure the clustering's figures: ``python -m benchmarks.demc [TARGET...]``."""

from benchmarks.demc import real, simulated
from benchmarks.harness import run_targets

run_targets(
    "demc",
    simulated.continua,
    simulated.subtypes,
    simulated.subtypes_peer,
    simulated.power,
    simulated.probabilities,
    simulated.scaling,
    real.mfeat,
    real.abide_fit,
    real.abide,
)
