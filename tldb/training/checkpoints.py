"""The state of an unfinished training as a file, from which the same training goes on."""

from __future__ import annotations

import hashlib
import json
import time
from typing import Any
from zipfile import BadZipFile

import jax
import numpy as np

from tldb.data.output import FilePath, check_writable, replacing
from tldb.errors import Error

_SECONDS = 30  # between checkpoints, at least
_SHARE_OF_TIME = 0.02  # that writing them may take
_ANEW = "delete it, or name another file, to start anew"


class Checkpoint:
    """A NumPy archive with the bytes of each array of a pytree, and some facts as JSON."""

    def __init__(self, path: FilePath, settings: object, data: Any) -> None:
        """`settings`, by their text, and the arrays of the pytree `data` tell one training from another."""
        self._path, self._due = check_writable(path), time.monotonic() + _SECONDS
        digest, self._sums = hashlib.sha256(repr(settings).encode()), list[float]()
        for array in map(np.ascontiguousarray, jax.tree.leaves(data)):
            if array.dtype.kind == "f":  # SQL adds in no fixed order, so the last bits may differ
                self._sums.append(float(np.abs(array).sum(dtype=float, where=np.isfinite(array))))
            digest.update(repr(array.shape).encode() if array.dtype.kind == "f" else array.data)
        self._digest = digest.hexdigest()

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def load(self, like: Any) -> tuple[Any, Any] | None:
        """The arrays and the facts, if there is a file."""
        if not self._path.exists():
            return None
        leaves, structure = jax.tree.flatten(like)
        try:
            with np.load(self._path, allow_pickle=False) as archive:
                about = json.loads(archive["about"].tobytes())
                same = (about["digest"], about["arrays"]) == (self._digest, _described(leaves))
                if not same or not np.allclose(about["sums"], self._sums, rtol=1e-6):
                    raise Error(f"{self._path} is from a training with another program, data or settings", hint=_ANEW)
                arrays = [archive[f"arr_{k}"].view(leaf.dtype).reshape(leaf.shape) for k, leaf in enumerate(leaves)]
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise Error(f"{self._path} is not a checkpoint that can be read", hint=_ANEW) from error
        return jax.tree.unflatten(structure, arrays), about["facts"]

    def save(self, arrays: Any, facts: Any) -> None:
        started, leaves = time.monotonic(), jax.tree.leaves(arrays)
        about = {"digest": self._digest, "sums": self._sums, "arrays": _described(leaves), "facts": facts}
        raw = (np.asarray(leaf).reshape(-1).view(np.uint8) for leaf in leaves)
        with replacing(self._path) as path, path.open("wb") as file:
            np.savez(file, *raw, about=np.frombuffer(json.dumps(about).encode(), np.uint8))
        self._due = time.monotonic() + max(_SECONDS, (time.monotonic() - started) / _SHARE_OF_TIME)

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)


def _described(leaves: list[Any]) -> list[str]:
    return [f"{leaf.dtype}{leaf.shape}" for leaf in leaves]
