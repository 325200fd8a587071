from pathlib import Path

import numpy as np
import priorwarp
from priorwarp import testing

EXPERIMENT = Path(__file__).parents[1] / "example" / "experiment.yaml"


def test_it_conforms():
    testing.check_likelihood("soft_absolute")


def test_the_example_finds_the_shift_of_the_middle():
    run = priorwarp.run(EXPERIMENT)
    np.testing.assert_allclose(run.to_moving([[0, 0, 0]]), [[4, -3, 0]], atol=1)
