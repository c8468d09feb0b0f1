"""Raw lenslet frames: their lattice, and their decoding into views."""
