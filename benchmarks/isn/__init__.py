"""Salient networks: recovery, false findings, real data, speed and scale."""
