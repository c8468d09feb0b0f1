"""View synthesis, refocusing and the default single-image method."""
