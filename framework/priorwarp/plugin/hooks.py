"""The pluggy hook that a plugin's manifest implements."""

from collections.abc import Mapping

import pluggy

API_VERSION = 1
KINDS = ("kernels", "priors", "likelihoods", "proposals", "samplers", "transforms", "backends")

hookspec = pluggy.HookspecMarker("priorwarp")
hookimpl = pluggy.HookimplMarker("priorwarp")


@hookspec
def priorwarp_components() -> Mapping[str, Mapping[str, str]]:
    """Name the plugin's components by kind: `{"kernels": {"cauchy": "my_package.cauchy:Cauchy"}}`.

    A class is imported only when an experiment names it, so the manifest should import nothing heavy. The manifest
    also sets `PRIORWARP_API` to the version of the plugin interface that it was written for.
    """
    raise NotImplementedError
