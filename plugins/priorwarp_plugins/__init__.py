"""The manifest of the bundled components. They use only priorwarp's public API, as any other plugin must."""

from priorwarp import hookimpl

PRIORWARP_API = 1

_CLASSES = {
    "kernels": {
        "gaussian": "Gaussian",
        "matern": "Matern",
        "thin_plate": "ThinPlate",
        "elastic_body": "ElasticBody",
        "bspline": "BSpline",
        "empirical": "Empirical",
        "diagonal": "Diagonal",
        "outer_product": "OuterProduct",
        "scaled": "Scaled",
        "lifted": "Lifted",
        "sum": "Sum",
        "product": "Product",
        "warped": "Warped",
        "multiscale": "Multiscale",
        "anisotropic": "Anisotropic",
        "spatially_varying": "SpatiallyVarying",
        "polyaffine": "Polyaffine",
    },
    "priors": {"gaussian_process": "GaussianProcess", "statistical_model": "StatisticalModelPrior", "ddcrp": "DDCRP"},
    "likelihoods": {
        "ssd": "SSD",
        "ncc": "NCC",
        "mi": "MI",
        "landmarks": "Landmarks",
        "signed_distance": "SignedDistance",
        "closest_point": "ClosestPoint",
        "regional_affine": "RegionalAffine",
        "asm": "ASM",
    },
    "proposals": {
        "random_walk": "RandomWalk",
        "pcn": "PCN",
        "mala": "MALA",
        "manifold_mala": "ManifoldMALA",
        "detections": "Detections",
        "closest_point": "ClosestPoint",
        "mixture": "Mixture",
    },
    "samplers": {"map": "MAP", "laplace": "Laplace", "mh": "MetropolisHastings", "hmc": "HMC", "gibbs": "Gibbs"},
    "transforms": {"displacement": "Displacement", "velocity": "Velocity"},
    "backends": {"cpu": "CPU", "cupy": "CuPy"},
}


@hookimpl
def priorwarp_components() -> dict[str, dict[str, str]]:
    return {
        kind: {name: f"{__name__}.{kind}.{name}:{cls}" for name, cls in classes.items()}
        for kind, classes in _CLASSES.items()
    }
