"""Cohorts with planted answers, for the demo, the tests and the benchmarks."""
