"""Independently salient networks."""
