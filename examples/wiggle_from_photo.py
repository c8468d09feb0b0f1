"""Synthesise a light field from one photo, and animate its viewpoint."""

import skimage

import lfgmm

lfgmm.animate("wiggle.gif", lfgmm.from_image(skimage.data.chelsea()), overwrite=True)
