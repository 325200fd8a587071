import numpy as np

FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])
"""The homogeneous matrix from RAS to LPS, and back."""
