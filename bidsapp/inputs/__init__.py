"""Readers of BIDS datasets, users' tables and other tools' results."""
