"""From BOLD series to connectomes."""
