"""The manifest. Every priorwarp command that names a component reads it, so it imports nothing heavy."""

from priorwarp import hookimpl

PRIORWARP_API = 1


@hookimpl
def priorwarp_components():
    return {
        "likelihoods": {
            "soft_absolute": f"{__name__}.likelihood:SoftAbsoluteLikelihood",
        },
    }
