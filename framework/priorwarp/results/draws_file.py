"""A run's draws on disk."""

import functools
import zlib
from pathlib import Path

import numpy as np

from priorwarp.errors import InputError
from priorwarp.files.images import reading
from priorwarp.results.draws import Draws

DRAWS = "draws.npz"


def _checksum(pose: np.ndarray, displacement: np.ndarray) -> int:
    """Draws are changes of one estimate, and would be silently wrong beside any other."""
    return zlib.crc32(np.ascontiguousarray(displacement, np.float32).data, zlib.crc32(pose.tobytes()))


def write_draws(folder: Path, draws: Draws, pose: np.ndarray, displacement: np.ndarray) -> None:
    estimate = _checksum(pose, displacement)
    np.savez(folder / DRAWS, codes=draws.codes, steps=draws.steps, spread=draws.spread, estimate=estimate)


class StoredDraws(Draws):
    """Each array is read when it is first used, so a run opens as quickly with draws as without."""

    def __init__(self, folder: Path, pose: np.ndarray, displacement: np.ndarray) -> None:
        self._path, self._pose, self._displacement = folder.absolute() / DRAWS, pose, displacement

    def __repr__(self) -> str:
        return f"StoredDraws({self._path})"

    def _read(self, name: str, shape: tuple[int, ...], leading: int = 0) -> np.ndarray:
        """The array must have `shape` after so many `leading` axes."""
        try:
            with reading(self._path, "a run's draws"), self._path.open("rb") as file:
                parts = np.load(file, allow_pickle=False)
                if parts["estimate"] != _checksum(self._pose, self._displacement):
                    raise InputError(f"{self._path} holds the draws of another run.")
                array = parts[name]
                if array.shape[leading:] != shape:
                    raise ValueError(f"its {name} have the shape {array.shape}, which does not fit {shape}")
        except InputError as error:
            raise InputError(f"{error} Restore the file, or rerun the folder's experiment.yaml.") from error
        return array

    @functools.cached_property
    def codes(self) -> np.ndarray:
        return self._read("codes", self._displacement.shape, leading=1)

    @functools.cached_property
    def steps(self) -> np.ndarray:
        return self._read("steps", self._displacement.shape)

    @functools.cached_property
    def spread(self) -> np.ndarray:
        return self._read("spread", self._displacement.shape[1:])
