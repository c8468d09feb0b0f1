"""Camera calibration, matching and disparity."""
