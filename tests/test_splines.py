import numpy as np
import pytest
from scipy import ndimage

from priorwarp.geometry.resample import values_at


@pytest.mark.parametrize("order", [2, 3, 4, 5])
@pytest.mark.parametrize("shape", [(2, 3), (70, 9), (3, 40, 11)])
def test_splines_equal_scipys_up_to_the_very_edge(rng, device, shape, order):
    values, last = rng.normal(size=shape), np.array(shape, np.float32)[:, None] - 0.5
    scattered = rng.uniform(-1, last + 0.5, (len(shape), 300))
    edges = [last, np.nextafter(last, np.float32(0)), 0 * last - 0.5, np.nan * last]
    positions = np.hstack([scattered, *edges]).astype(np.float32)
    inside, expected = ((positions >= -0.5) & (positions < last)).all(axis=0), np.zeros(positions.shape[1])
    expected[inside] = ndimage.map_coordinates(values, positions[:, inside], order=order, mode="mirror")
    np.testing.assert_allclose(values_at(values, device.asarray(positions), order, device), expected, atol=3e-5)
