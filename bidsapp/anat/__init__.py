"""From a T1w image to modulated grey matter in MNI space, and regional volumes."""
