import numpy as np

LUMINANCE = np.array([0.2125, 0.7154, 0.0721], dtype=np.float32)
"""The shares of red, green and blue in grey, as ITK has them."""
