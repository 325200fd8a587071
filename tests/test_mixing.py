import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from priorwarp.sampling.mixing import effective_sizes, measures


@pytest.mark.parametrize("draws", [4, 5, 7, 10, 13, 50, 401])
@pytest.mark.parametrize("chains", [2, 4])
def test_rhat_and_effective_sizes_equal_arviz(chains, draws):
    noise = np.random.default_rng(draws).normal(size=(5, chains, draws, 4))
    values = np.stack(
        [lfilter([1], [1, -a], x, axis=1) for a, x in zip((-0.8, 0, 0.6, 0.95, 1), noise, strict=True)], 2
    )
    values[..., 1] = values[..., 1].round()
    values[0, ..., 2] += 3
    values[:, :, 0, 3], values[0, 0, 1, 3], values[:, :, 2, 3] = 1.0, np.nan, values[:, :, 2, 3] > 0
    axes = {"chain_axis": 0, "draw_axis": 1}
    with np.errstate(all="ignore"):
        expected = {
            "rhat": array_stats.rhat(values, **axes),
            "ess_bulk": array_stats.ess(values, method="bulk", **axes),
            "ess_tail": array_stats.ess(values, method="tail", prob=(0.05, 0.95), **axes),
        }
    for name, found in measures(values).items():
        np.testing.assert_allclose(np.minimum(found, 1e12), np.minimum(expected[name], 1e12), 1e-9, err_msg=name)


def test_the_effective_size_for_a_mean_equals_arviz(rng):
    values = np.stack([lfilter([1], [1, -a], rng.exponential(size=(2, 301))) for a in (-0.5, 0, 0.9)])
    np.testing.assert_allclose(
        effective_sizes(values), array_stats.ess(values, chain_axis=1, draw_axis=2, method="mean")
    )
