"""Where unfinished chains wait. A file holds plain arrays, and is replaced whole or not at all."""

import collections
import contextlib
import logging
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.files.staging import staged_file
from priorwarp.identity import digest
from priorwarp.interfaces.drawing import Arrays

log = logging.getLogger(__name__)


class Checkpoints:
    """A hidden folder within the run's. It is named after all that decides the draws, so no other run resumes it."""

    def __init__(self, run_folder: Path, identity: Iterable[Any]) -> None:
        self.folder = run_folder / f".checkpoint-{digest(*identity)[:16]}"
        if self.folder.is_dir():
            log.info("Resuming the chains in %s.", self.folder)
        for other in set(run_folder.glob(".checkpoint-*")) - {self.folder}:
            log.info(
                "%s holds the chains of a run with other data or settings. Delete it if you are done with them.", other
            )

    def read(self, chain: int) -> dict[str, Arrays]:
        """Nothing if there is no sound file. The chain then starts again, and comes to the same draws."""
        groups: dict[str, Arrays] = collections.defaultdict(dict)
        with (
            contextlib.suppress(Exception),
            np.load(self.folder / f"{chain}.npz", allow_pickle=False) as arrays,
        ):
            for key, array in arrays.items():
                group, name = key.split(".", 1)
                groups[group][name] = array
            return groups
        return {}

    def write(self, chain: int, groups: dict[str, Arrays]) -> None:
        arrays = {f"{group}.{name}": array for group, named in groups.items() for name, array in named.items()}
        with staged_file(self.folder / f"{chain}.npz", overwrite=True) as staged:
            np.savez(staged, allow_pickle=False, **arrays)

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
