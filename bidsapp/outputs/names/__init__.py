"""Every output's file name, and what its columns mean."""
