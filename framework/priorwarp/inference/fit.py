"""Coarse-to-fine inference: align, then run the sampler on each level from where the last one ended."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from priorwarp.loops import Array
from priorwarp.errors import ExperimentError
from priorwarp.geometry.warp import Warp
from priorwarp.inference.chain import run_chain
from priorwarp.inference.pose import PoseModel
from priorwarp.inference.posterior import FieldModel, Posterior
from priorwarp.inference.pyramid import Pyramid
from priorwarp.interfaces.likelihood import Likelihood
from priorwarp.interfaces.prior import FieldDistribution, Prior
from priorwarp.interfaces.sampler import Sampler
from priorwarp.interfaces.transform import Transform
import os,time

def fit(pyramid, pose, prior, transform, likelihoods, sampler, rng, verbose=False):
    device = pyramid.device
    whole = prior.bind(pyramid.control(0), device)
    coefficients = device.zeros((whole.factor.size,))
    warp = Warp.of_pose(pose, pyramid.native, device)
    for level in reversed(range(pyramid.levels)):
        t=time.time()
        control = pyramid.control(level)
        factor, kept = whole.factor.coarsened(control.spacing)
        field = FieldModel(replace(whole, factor=factor), transform, control)
        k=float(os.environ.get("LW",1))**level
        posterior = Posterior(pyramid.stage(level, warp), [l.replace(weight=l.weight*k) for l in likelihoods], PoseModel(pose, pyramid.native, os.environ.get("JOINT","none")), field)
        state, trace = run_chain(sampler, posterior, posterior.origin() | {"coefficients": coefficients[kept]}, sampler.steps(level), rng)
        coefficients[kept] = state.position["coefficients"]
        warp = posterior.warp(state.position); pose = warp.pose
        if verbose: print(level, pyramid.layers(level)[0].grid.shape, control.shape, factor.size, len(trace), sum(r.get('evaluations',0) for r in trace), [round(r['log_density']) for r in trace[::max(1,len(trace)//6)]], round(time.time()-t,2))
    return warp
