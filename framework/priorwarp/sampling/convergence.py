"""Whether chains can be trusted, by the rank-normalised R-hat and effective sample sizes of Vehtari et al. (2021)."""

from typing import Any

import numpy as np

from priorwarp.interfaces.drawing import Arrays, PosteriorSampler
from priorwarp.sampling.chains import Chains
from priorwarp.sampling.mixing import measures
from priorwarp.warning import Doubt, warn

MOST_RHAT = 1.05
LEAST_ESS = 100
FAILED = "Sampling FAILED to converge"


def _worst(values: np.ndarray) -> dict[str, float | None]:
    """Over the entries that vary, since a model may hold some fixed. None stands for no finite figure."""
    flat = values.reshape(*values.shape[:2], -1)
    ranges = np.ptp(flat, axis=(0, 1))
    varies = ranges > 1e-9 * ranges.max()
    found = measures(flat[..., varies if varies.any() else [0]])
    worst = {name: float((np.max if name == "rhat" else np.min)(each)) for name, each in found.items()}
    # Chains that each hold one value have an infinite R-hat, which rounding can leave at about 1e16.
    return {name: round(value, 4) if value < 1e12 else None for name, value in worst.items()}


def _mixing_problems(figures: dict[str, dict[str, Any]]) -> list[str]:
    if stuck := [name for name, found in figures.items() if None in found.values()]:
        return [f"'{stuck[0]}' has too few different draws for an R-hat"]
    problems = []
    rhat, name = max((found["rhat"], name) for name, found in figures.items())
    if rhat >= MOST_RHAT:
        problems.append(f"R-hat is {rhat:.3f} for '{name}', and should be under {MOST_RHAT}")
    ess, name = min((min(found["ess_bulk"], found["ess_tail"]), name) for name, found in figures.items())
    if ess < LEAST_ESS:
        problems.append(f"the effective sample size is {ess:.0f} for '{name}', and should be over {LEAST_ESS}")
    return problems


def _acceptance(statistics: Arrays) -> dict[str, float | None]:
    names = [key.removeprefix("proposed_") for key in statistics if key.startswith("proposed_")]
    counts = {name: (statistics[f"accepted_{name}"].sum(), statistics[f"proposed_{name}"].sum()) for name in names}
    return {name: round(float(taken / tried), 4) if tried else None for name, (taken, tried) in counts.items()}


def judged(sampler: PosteriorSampler, chains: Chains) -> dict[str, Any]:
    """The summary's account of some chains. Independent draws need no R-hat."""
    watched = {**chains.recorded, "lp": chains.statistics["lp"]} if sampler.is_markov else {}
    figures = {name: _worst(values) for name, values in watched.items()}
    problems = (_mixing_problems(figures) if figures else []) + sampler.problems(chains.statistics)
    if problems:
        advice = f"Do not rely on the error bars. {sampler.remedy}".strip()
        warn(Doubt(f"{FAILED}: {'; '.join(problems)}. {advice}"))
    return {
        "sampler": sampler.type_name,
        "converged": not problems,
        "problems": problems,
        "chains": sampler.chains,
        "draws": sampler.draws,
        "mixing": figures,
        "acceptance": _acceptance(chains.statistics),
        **sampler.figures(chains.statistics),
    }
