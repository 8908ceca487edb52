"""What all image code needs: grids, resampling, smoothing, registration, atlases."""
