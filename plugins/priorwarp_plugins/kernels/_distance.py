import numpy as np


def distances(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    # SciPy is slow to import, and a structured factor never comes here.
    from scipy.spatial.distance import cdist

    return cdist(x, y)
