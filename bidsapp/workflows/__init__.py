"""The order of the steps, and the thin functions that load, call and save."""
