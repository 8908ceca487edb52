"""Benchmarks of the clustering."""
