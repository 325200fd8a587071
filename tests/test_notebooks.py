"""Results show their pictures in a notebook."""

import html
import json
import re

import numpy as np
import pytest

import priorwarp
import shapes
from priorwarp import Image, InputError, Run
from priorwarp.cohorts import folder
from priorwarp.phantom import Demo

NAME = '"><script>alert(1)</script>'


def page(result):
    (source,) = re.fullmatch(
        r'<iframe sandbox="allow-same-origin" [^<>]*srcdoc="([^"<>]*)"></iframe>', result._repr_html_()
    ).groups()
    text = html.unescape(source)
    assert "<script" not in text
    return text


def pictures(result):
    return set(re.findall('href="(data:image[^"]+)"', page(result)))


def test_a_run_shows_the_same_pictures_without_its_folder(slices, tmp_path):
    fixed, moving = (Image(image.data, image.affine, NAME) for image in map(priorwarp.read_image, slices))
    loose = priorwarp.register(fixed, moving)
    priorwarp.register(fixed, moving, tmp_path / "run")
    assert len(pictures(loose)) == 4
    assert pictures(loose) < pictures(Run.open(tmp_path / "run")) == pictures(priorwarp.show(tmp_path / "run"))
    assert "&lt;script&gt;alert(1)" in page(loose)
    with pytest.raises(InputError, match="finished result"):
        priorwarp.show(tmp_path)


def test_the_demo_and_a_cohort_show_their_runs(slices, tmp_path):
    run = priorwarp.register(*slices, tmp_path / "subjects/b")
    rows = [{"folder": "subjects/a", "error": "damaged"}, {"folder": "subjects/b", "error": None}]
    (tmp_path / "summary.json").write_text(json.dumps(summary := {"format": folder.FORMAT, "subjects": rows}))
    (tmp_path / "report.html").write_text("its table")
    assert "its table" in priorwarp.Cohort(tmp_path, summary)._repr_html_()
    for result in (priorwarp.Cohort(tmp_path, summary), Demo(run, 9.0, 0.5)):
        assert result._repr_html_().endswith(run._repr_html_())


def test_so_do_draws_surfaces_regions_and_models(slices, rng):
    drawn = priorwarp.register(*slices, sampler={"type": "laplace", "chains": 1, "draws": 4})
    assert len(pictures(drawn)) == 5
    rings = [shapes.ring(60, lambda angles, n=n: 20 + n * np.cos(2 * angles)) for n in (0, 2, 3)]
    assert pictures(priorwarp.register(*rings[:2]))
    assert "Mode 1" in page(priorwarp.build_model(rings))
    assert pictures(priorwarp.parcellate(rng.normal(size=(3, 8, 8, 2)), kind="velocity", sweeps=4))
