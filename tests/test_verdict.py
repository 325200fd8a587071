"""The verdict on a run, and error bars that follow its faults."""

import json

import numpy as np
import pytest

import priorwarp
import scenes
from priorwarp import Image


def bend(x):
    return scenes.bend(x) * [1, 1, 0]


def body(seed):
    return lambda x: scenes.waves(x, seed, (5, 40), 100)


def scan(function, shape=(96, 96), seed=0, spacing=1.0, **placing):
    image = scenes.picture(function, shape, spacing, **placing)
    return Image(image.data + np.random.default_rng(seed).normal(0, 0.1, shape), image.affine)


def test_of_ten_pairs_the_other_body_part_and_the_upside_down_one_are_flagged():
    movings = [scan(lambda x, n=n: body(0)(scenes.bend(x, 0.2 * n) * [1, 1, 0]), seed=n) for n in range(1, 9)]
    movings += [scan(body(1)), Image(movings[0].data[::-1, ::-1], movings[0].affine)]
    summaries = [priorwarp.register(scan(body(0)), moving).summary for moving in movings]
    assert [summary["verdict"] for summary in summaries] == ["good"] * 8 + ["failed", "doubtful"]
    assert "body part" in summaries[8]["reasons"][0]
    assert "upside down" in summaries[9]["reasons"][0]


@pytest.mark.parametrize(("apart", "verdict"), [(10, "good"), (60, "doubtful"), (82, "failed")])
def test_too_little_overlap_is_flagged(apart, verdict):
    run = priorwarp.register(scan(body(0)), scan(body(0), seed=1, centre=(apart, 0, 0)), alignment="none")
    assert run.verdict == verdict
    assert run.summary["diagnostics"]["overlap_of_smaller"] == pytest.approx(1 - apart / 96, abs=0.04)


def test_the_verdict_comes_first_and_strict_makes_it_the_exit_code(cli, tmp_path):
    paths = [scenes.save(scan(body(n)), tmp_path / f"{n}.nii") for n in (0, 1)]
    assert cli("register", paths[0], paths[0], "-o", tmp_path / "same", "--strict").exit_code == 0
    assert cli("register", *paths, "-o", tmp_path / "run").exit_code == 0
    result = cli("run", tmp_path / "run" / "experiment.yaml", "-o", tmp_path / "strict", "--strict")
    assert (result.exit_code, result.stdout.splitlines()[0]) == (3, "Verdict: failed")
    assert next(iter(json.loads((tmp_path / "strict" / "summary.json").read_text()).items())) == ("verdict", "failed")
    page = (tmp_path / "strict" / "report.html").read_text(encoding="utf-8")
    assert page.index("Verdict: failed") < page.index("<table>") < page.index("disagreement")


def test_a_place_where_the_images_differ_is_named_and_has_wider_error_bars():
    def changed(x):
        return np.where(np.linalg.norm(x - [30, -20, 0], axis=-1) < 22, scenes.waves(x, 7, (3, 6), 100), body(0)(x))

    run = priorwarp.register(
        scan(lambda x: changed(bend(x)), (160, 160)), scan(body(0), (160, 160), 1), uncertainty=True
    )
    assert np.linalg.norm(np.subtract(run.summary["places"][0]["ras_mm"], [30, -20, 0])) < 22
    spread = run.uncertainty().data
    assert np.median(spread[100:120, 50:70]) > 2.5 * np.median(spread[30:60, 90:130])


def test_the_default_draws_cover_the_true_map():
    run = priorwarp.register(scan(lambda x: body(0)(bend(x))), scan(body(0), seed=1), uncertainty=True)
    points = scenes.probes((40, 40, 0))
    draws = priorwarp.apply(run, priorwarp.Points(points), to="moving", draws=64).coordinates
    reach, miss = (np.linalg.norm(each - run.to_moving(points), axis=-1) for each in (draws, bend(points)))
    assert (miss < np.quantile(reach, 0.95, axis=0)).mean() > 0.9
    assert np.median(reach) < 0.5


def test_error_bars_grow_where_the_moving_image_ends_and_hardly_follow_the_voxels():
    def spread(factor, gain=1, width=96):
        pair = scenes.pair(bend, (96 * factor,) * 2, 1 / factor, lambda x: gain * scenes.texture(x) - 1024 * (gain > 1))
        moving = scenes.picture(scenes.texture, (width, 96), 1.0) if width < 96 else pair[1]
        return priorwarp.register(pair[0], moving, uncertainty=True).uncertainty().data

    whole, partial = spread(1), spread(1, width=40)
    assert np.median(spread(1, gain=1000)) == pytest.approx(np.median(whole), rel=0.1)
    assert np.median(spread(2)) == pytest.approx(np.median(whole), rel=0.25)
    assert np.median(partial[:12]) > 2 * np.median(partial[40:56])
