"""The rows of corners.py's table: each is one job, as a command and as a call. Both write their result to `out`."""

import functools
import json
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import corners_inputs as made

import priorwarp as pw


@dataclass(frozen=True)
class Item:
    command: str
    """What follows `priorwarp`. A word with * is a pattern."""
    call: Callable | None
    usual: str = ""
    """What grows, and its usual amount. Empty if there is only one size."""
    inputs: list = field(default_factory=list)
    experiment: dict | None = None
    """Written to job.yaml."""
    environment: dict = field(default_factory=dict)


VOLUME, MESH, FIELDS, SCANS = "584k voxels", "10k vertices", "40 subjects", "3 subjects"
PAIR = {"fixed": "fixed.nii.gz", "moving": "moving.nii.gz"}
SHELLS = {"fixed": "fixed.ply", "moving": "moving.ply"}
GAUSSIAN = {"type": "gaussian", "length_scale": 22, "amplitude": 3}
MATERN = {"type": "matern", "nu": 1.5, "length_scale": 30, "amplitude": 3}
KERNELS = {
    "anisotropic": {"kernel": GAUSSIAN, "scales": [4, 1, 1], "axes": [[0, 1, 1]]},
    "bspline": {"spacing": 20, "amplitude": 3},
    "diagonal": {"kernels": [GAUSSIAN, GAUSSIAN, MATERN]},
    "elastic_body": {"amplitude": 15},
    "empirical": {"fields": [f"fields/{n}.nii.gz" for n in range(4)]},
    "gaussian": GAUSSIAN,
    "lifted": {"kernel": GAUSSIAN, "matrix": [[1, 0, 0], [0.5, 1, 0], [0, 0, 1]]},
    "matern": MATERN,
    "multiscale": {"kernel": {"type": "bspline", "spacing": 60, "amplitude": 4}},
    "outer_product": {"function": "fields/0.nii.gz"},
    "polyaffine": {"regions": "labels.nii.gz", "blend": 10},
    "product": {"terms": [GAUSSIAN | {"length_scale": 40}, {"type": "matern", "nu": 4, "length_scale": 45}]},
    "scaled": {"kernel": GAUSSIAN, "scale": 2},
    "spatially_varying": {
        "label_map": "labels.nii.gz",
        "regions": [{"labels": list(range(1, 33)), "kernel": GAUSSIAN}],
        "elsewhere": MATERN,
        "blend": 4,
    },
    "sum": {"terms": [GAUSSIAN, MATERN]},
    "thin_plate": {"amplitude": 4},
    "warped": {"kernel": GAUSSIAN, "displacement": "fields/0.nii.gz"},
}
CHAINS = {"chains": 2, "warmup": 4, "draws": 10, "optimiser": made.QUICK["sampler"]}


def _fields():
    return sorted(Path("fields").iterdir())


def _run(experiment, usual, *inputs):
    return Item("run job.yaml -o out", lambda: pw.run("job.yaml", "out"), usual, list(inputs), experiment)


def _register(fixed, moving, usual, inputs, **flags):
    command = f"register {fixed} {moving} -o out" + "".join(f" --{flag}" for flag in flags)
    return Item(command, lambda: pw.register(fixed, moving, "out", **flags), usual, [inputs])


def _textured(name):
    return {side: f"{name}_{side}.nii.gz" for side in PAIR}


def _apply(data, to, *inputs, usual=VOLUME, runs=("run",), suffix=".nii.gz", **options):
    flags = "".join(f" --{key}" + ("" if value is True else f" {value}") for key, value in options.items())
    command = f"apply {' '.join(runs)} {data or ''} {' '.join(f'--to {each}' for each in to.split())}{flags}"
    call = functools.partial(pw.apply, runs, data, to=to.split(), output=f"out{suffix}", **options)
    return Item(f"{command} -o out{suffix}", call, usual, [*inputs, *(getattr(made, name) for name in runs)])


def _kernel(kernel):
    experiment = PAIR | made.QUICK | {"transform": "displacement", "prior": {"kernel": kernel}}
    return _run(experiment, VOLUME, made.volumes, made.fields)


def _sampler(name, **settings):
    return _run(_textured("patch") | made.QUICK | {"sampler": {"type": name, **settings}}, "96² pixels", made.slices)


_ON_VOLUMES = VOLUME, made.volumes
_QUICK = PAIR | made.QUICK
_SWEEP = {"sweep": {"likelihood": ["ncc", "ssd"]}, "score": {"labels": dict.fromkeys(PAIR, "labels.nii.gz")}}
_UNALIGNED = "registration.alignment=none"
_MARKS = {"type": "landmarks", "fixed": "fixed.csv", "moving": "moving.csv"}

ITEMS = {
    "--help": Item("--help", None),
    "plugins": Item("plugins", pw.plugins),
    "schema": Item("schema", pw.json_schema),
    "new-plugin": Item("new-plugin kernel mine -o out", lambda: pw.new_plugin("kernel", "mine", "out")),
    "demo": Item("demo -o out", lambda: pw.demo("out")),
    "demo, the first time": Item("demo -o out", None, environment={"NUMBA_CACHE_DIR": "out-compiled"}),
    "check-backend": Item(
        "check-backend --backend cpu --side 24", lambda: pw.testing.check_backend("cpu", side=24, say=len)
    ),
    "init": Item(
        "init fixed.nii.gz moving.nii.gz -o out.yaml",
        lambda: pw.write_starter("out.yaml", *PAIR.values()),
        VOLUME,
        [made.volumes],
    ),
    "check": Item("check job.yaml", lambda: pw.check_experiment("job.yaml"), VOLUME, [made.volumes], PAIR),
    "prior": Item(
        "prior job.yaml -o out.html", lambda: pw.show_prior("job.yaml", "out.html"), VOLUME, [made.volumes], PAIR
    ),
    "register volumes": _register(*PAIR.values(), *_ON_VOLUMES),
    "register slices": _register(*_textured("slice").values(), "512² pixels", made.slices),
    "register strips": _register(*_textured("strip").values(), "800 × 16 pixels", made.slices),
    "register meshes": _register(*SHELLS.values(), MESH, made.meshes),
    "register --uncertainty": _register(*_textured("patch").values(), "96² pixels", made.slices, uncertainty=True),
    "run sweep": _run(_QUICK | _SWEEP, *_ON_VOLUMES),
    "apply image": _apply("moving.nii.gz", "fixed"),
    "apply --to moving": _apply("fixed.nii.gz", "moving"),
    "apply --order 3": _apply("moving.nii.gz", "fixed", order=3),
    "apply --labels": _apply("labels.nii.gz", "fixed", labels=True),
    "apply --labels --order 1": _apply("labels.nii.gz", "fixed", labels=True, order=1),
    "apply --reference": _apply("moving.nii.gz", "fixed", reference="labels.nii.gz"),
    "apply series": _apply("series.nii.gz", "fixed", made.series),
    "apply chain": _apply("moving.nii.gz", "fixed moving", runs=("run", "run")),
    "apply --field": _apply(None, "moving", field=True),
    "apply --jacobian": _apply(None, "fixed", jacobian=True),
    "apply --draws": _apply("labels.nii.gz", "fixed", runs=("draws",), labels=True, draws=4),
    "apply points": _apply("cloud.csv", "fixed", made.points, usual="10k points", suffix=".csv"),
    "apply mesh": _apply("fixed.ply", "moving", made.meshes, usual=MESH, suffix=".ply"),
    "cohort": Item(
        "cohort 'scans/*[0-9].nii.gz' -o out --template scans/0.nii.gz --no-regions --set " + _UNALIGNED,
        lambda: pw.register_cohort(
            "scans/*[0-9].nii.gz", "out", template="scans/0.nii.gz", regions=False, overrides=[_UNALIGNED]
        ),
        SCANS,
        [made.scans],
    ),
    "parcellate: likelihood regional_affine, sampler gibbs": Item(
        "parcellate fields/* --kind velocity --sweeps 10 --set sampler.chains=2 -o out",
        lambda: pw.parcellate(_fields(), "out", kind="velocity", sweeps=10, overrides=["sampler.chains=2"]),
        FIELDS,
        [made.fields],
    ),
    "model build": Item(
        "model build fields/* --kind displacement -o out.h5",
        lambda: pw.build_model(_fields(), "out.h5", kind="displacement"),
        FIELDS,
        [made.fields],
    ),
    "model augment": Item(
        f"model augment model.h5 --kernel {shlex.quote(json.dumps(GAUSSIAN))} --rank 100 -o out.h5",
        lambda: pw.augment_model("model.h5", GAUSSIAN, "out.h5", rank=100),
        FIELDS,
        [made.model],
    ),
    "model report": Item(
        "model report model.h5 -o out.html",
        lambda: pw.report_model("model.h5", output="out.html"),
        FIELDS,
        [made.model],
    ),
    "model train": Item("model train scans -o out.h5", lambda: pw.train_model("scans", "out.h5"), SCANS, [made.scans]),
    **{f"kernel {name}": _kernel({"type": name} | rest) for name, rest in KERNELS.items()},
    **{f"likelihood {name}": _run(_QUICK | {"likelihood": name}, *_ON_VOLUMES) for name in ("mi", "ncc", "ssd")},
    **{
        f"likelihood {name}": _run(SHELLS | made.QUICK | {"likelihood": name}, MESH, made.meshes)
        for name in ("closest_point", "signed_distance")
    },
    "likelihood landmarks": _run({"fixed": "coarse.nii.gz", "likelihood": _MARKS}, "100 pairs", made.points),
    "likelihood asm": _run(PAIR | {"fixed": "segmenter.h5", "likelihood": "asm"}, *_ON_VOLUMES, made.segmenter),
    "sampler map": _sampler("map", iterations=50, tolerance=0),
    "sampler laplace": _sampler("laplace", chains=2, draws=4, optimiser=CHAINS["optimiser"]),
    "sampler hmc": _sampler("hmc", **CHAINS, most_steps=8),
    "sampler mh": _sampler("mh", **CHAINS),
}
