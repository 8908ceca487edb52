"""Figures and pages, drawn from the written outputs alone."""
