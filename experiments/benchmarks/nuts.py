"""hmc against BlackJAX's NUTS, on one posterior of two 2-D images. docs/benchmarks.md gives the method."""

import argparse
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import priorwarp
from priorwarp import runner
from priorwarp.compute.linear import linear_weights
from priorwarp.inference.exploring import final_posterior
from priorwarp.inference.fit import fit
from priorwarp.progress import Progress
from priorwarp.sampling import mixing
from priorwarp.sampling.chains import Observation, run_chains

PRIOR = {"kernel": {"type": "gaussian", "length_scale": 12, "amplitude": 3}, "rank": 512}


def exported(posterior, model):
    """The posterior's arrays, so that JAX can use the basis's separable form too."""
    (_, squares), expansion = posterior.terms[0], model.prior.factor
    tensor, to_moving = expansion.inner, squares.site.frame @ posterior.pose.start
    axes = zip(squares.grid.coordinates_in(model.domain), model.domain.shape, tensor._matrices(model.domain))  # noqa: B905
    return {
        "bases": [linear_weights(coordinates, length) @ basis for coordinates, length, basis in axes],
        "weights": tensor.weights,
        "choice": expansion.choice,
        "mixing": to_moving[:-1, :-1] @ tensor.mixing,
        "still": np.moveaxis(squares.grid.points() @ to_moving[:-1, :-1].T + to_moving[:-1, -1], -1, 0),
        "moving": np.array(posterior.stage.moving.values),
        "fixed": np.array(squares.target),
        "precision": squares.weight / squares.variance,
    }


def nuts(parts, mode, expected, draws, core):
    """One chain on one core: its draws, its processor seconds, and its mean number of gradients for a draw."""
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[core]])
    import blackjax
    import jax
    import jax.numpy as jnp

    def log_density(theta):
        full = jnp.zeros(2 * parts["weights"].size).at[parts["choice"]].set(theta).reshape(2, *parts["weights"].shape)
        field = parts["bases"][0] @ jnp.tensordot(parts["mixing"], full * parts["weights"], 1) @ parts["bases"][1].T
        warped = jax.scipy.ndimage.map_coordinates(parts["moving"], list(parts["still"] + field), 1, "nearest")
        return -0.5 * (theta @ theta + (parts["precision"] * (parts["fixed"] - warped) ** 2).sum())

    def chain(key):
        warm, later = jax.random.split(key)
        (state, tuned), _ = blackjax.window_adaptation(blackjax.nuts, log_density).run(warm, jnp.asarray(mode))

        def step(state, key):
            state, info = blackjax.nuts(log_density, **tuned).step(key, state)
            return state, (state.position, info.num_integration_steps)

        return jax.lax.scan(step, state, jax.random.split(later, draws))[1]

    np.testing.assert_allclose(log_density(mode), expected, rtol=1e-4)
    compiled, start = jax.jit(chain).lower(jax.random.key(core)).compile(), time.process_time()
    positions, steps = map(np.asarray, compiled(jax.random.key(core)))
    return positions, time.process_time() - start, steps.mean()


def processor_seconds():
    return sum(os.times()[:4])


def row(name, draws, seconds, gradients):
    found = mixing.measures(draws)
    ess = found["ess_bulk"].min()
    print(f"| {name} | {seconds:.0f} | {gradients:.0f} | {found['rhat'].max():.3f} | {ess:.0f} | {ess / seconds:.3g} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fixed")
    parser.add_argument("moving")
    parser.add_argument("noise", type=float)
    parser.add_argument("--sampler", default="{type: hmc, warmup: 100, draws: 1000}", help="ours, in YAML")
    parser.add_argument("--nuts", type=int, default=1000, help="its draws for each chain; 0 to leave it out")
    arguments = parser.parse_args()
    description = {"fixed": arguments.fixed, "moving": arguments.moving, "prior": PRIOR, "transform": "displacement"}
    description |= {"alignment": "none", "likelihood": {"type": "ssd", "noise": arguments.noise}}
    experiment = priorwarp.load_experiment(description, [f"sampler={arguments.sampler}"])
    sampler, rng, cores = experiment.sampler, np.random.default_rng(0), len(os.sched_getaffinity(0))
    print("| Sampler | Processor seconds | Gradients for a draw | Largest R-hat | Smallest ESS | ESS per second |")
    with runner.started(experiment) as (device, _):
        model = runner.bound(experiment, device, Progress())[2]
        posterior, mode = final_posterior(model, fit(model, np.eye(3), sampler.optimiser, rng, Progress()))
        start = processor_seconds()
        first = sampler.init(rng, posterior, mode)
        chains = run_chains(sampler, first, lambda state: Observation(state.position), 0, device)
        gradients = chains.statistics["n_steps"].mean() * sampler.temperatures
        row(sampler.type_name, chains.recorded["coefficients"], processor_seconds() - start, gradients)
        job = exported(posterior, model), first.position["coefficients"], first.log_density, arguments.nuts
    if arguments.nuts:
        with ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool:
            futures = [pool.submit(nuts, *job, core) for core in range(cores)]
            draws, seconds, steps = zip(*(future.result() for future in futures), strict=True)
        row("NUTS", np.array(draws), sum(seconds), np.mean(steps))


if __name__ == "__main__":
    main()
