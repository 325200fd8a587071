"""From a sweep's document to its validated combinations."""

import itertools
from pathlib import Path

from priorwarp.errors import ExperimentError
from priorwarp.experiment.document import Document
from priorwarp.experiment.loading import assign, built
from priorwarp.experiment.schema import Experiment
from priorwarp.plugin.parameters import base_folder, holding
from priorwarp.sweeps.schema import SweepExperiment, SweepKeys, name_of


def expanded(document: Document, base: Path) -> SweepExperiment:
    """A fault that several combinations share is told once, with the first of them."""
    own, rest = (
        {key: value for key, value in document.data.items() if (key in SweepKeys.parameters()) == is_own}
        for is_own in (True, False)
    )
    if rest.keys() & {"subjects", "fields"}:
        raise ExperimentError("sweep: it is for the registration of a pair, not for a cohort or a parcellation.")
    keys, combinations = built(SweepKeys, Document(own, document.places), base), []
    faults: dict[str, list[str]] = {}
    for chosen in (choices := list(itertools.product(*keys.sweep.values()))):
        values, each = dict(zip(keys.sweep, chosen, strict=True)), Document(rest, dict(document.places))
        try:
            with holding(base_folder, base):
                # A component goes in before its parameters, which it would otherwise replace.
                for key in sorted(values, key=lambda key: key.count(".")):
                    assign(each, key, values[key], document.places.get(("sweep", key), "sweep"))
            combinations.append((values, built(Experiment, each, base)))
        except ExperimentError as error:
            for line in str(error).splitlines():
                faults.setdefault(line, []).append(name_of(values))
    if faults:
        lines = (line + f" (With {names[0]}.)" * (len(names) < len(choices)) for line, names in faults.items())
        raise ExperimentError("\n".join(lines))
    return SweepExperiment(document.data, base, keys.score, tuple(combinations))
