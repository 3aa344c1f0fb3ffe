"""The stored form of a study. docs/simulation-reference.md specifies it.

Every later release must read every version.
"""

import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from tlgee._config import __version__
from tlgee._typing import Ints
from tlgee.errors import InputError
from tlgee.studies.simulation.records import BY_PARAMETER, BY_TEST, Records, may_pass
from tlgee.studies.simulation.settings import Settings

_FORMAT = "tlgee-study"
_VERSION = 2


@dataclass(frozen=True, eq=False)
class Checkpoint:
    settings: Settings
    records: Records

    def pending(self, reps: int) -> Ints:
        """The first ``reps`` replications' numbers, less those that need not be run again."""
        done, errors = self.records.done[:reps], self.records.errors[:, :reps]
        settled = done & ~may_pass(errors, self.settings.names).any(axis=0)
        return np.flatnonzero(~np.pad(settled, (0, reps - len(settled))))


def as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"checkpoint must be the path of a file, not {path!r}.")
    # Resolved, so that a save replaces a link's target and survives a change of directory.
    return Path(path).expanduser().resolve()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other studies off the file. The system frees the lock of a process that dies."""
    lock = filelock.FileLock(f"{path}.lock", timeout=0)
    try:
        path.parent.stat()  # filelock would make a misspelt folder
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"The checkpoint {path} is in use by another study. Wait for that one, choose another "
            "path, or read it with tlgee.simulation.load."
        ) from None
    except OSError as error:
        raise _unwritable(path, error) from error
    try:
        yield
    finally:
        lock.release()


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"The checkpoint {path} cannot be written: {error.strerror}.")


def write(path: Path, checkpoint: Checkpoint) -> None:
    """Replace the file in one step, so that it is whole at whatever moment the process dies."""
    records = checkpoint.records
    finished = np.flatnonzero(records.done)
    rows, errors = records.rows[:, finished], records.errors[:, finished]
    messages, codes = np.unique(errors.ravel(), return_inverse=True)
    header = {
        "format": _FORMAT,
        "version": _VERSION,
        "written_by": __version__,
        "settings": asdict(checkpoint.settings),
        "messages": messages.tolist(),
    }
    arrays: dict[str, Any] = {
        "header": np.frombuffer(json.dumps(header, allow_nan=False).encode(), np.uint8),
        "replication": finished.astype(np.int64),
        "digest": records.digests[finished],
        "error": codes.reshape(errors.shape).astype(np.int64),
        **{field: rows[field] for field in BY_PARAMETER + BY_TEST},
    }
    temporary = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with temporary.open("wb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    except OSError as error:
        raise _unwritable(path, error) from error
    finally:
        if temporary.exists():
            temporary.unlink()


def read(path: Path) -> Checkpoint:
    try:
        with path.open("rb") as file:
            if not zipfile.is_zipfile(file):
                raise ValueError("it is not a whole .npz archive")
            file.seek(0)
            arrays = dict(np.load(file, allow_pickle=False))
        header = json.loads(arrays["header"].tobytes())
        if header["format"] != _FORMAT:
            raise ValueError(f"its format is {header['format']!r}")
        if header["version"] not in range(1, _VERSION + 1):
            raise ValueError(f"its format is version {header['version']}; upgrade tlgee")
        return _unpack(header, arrays)
    except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} cannot be read as a study's checkpoint: {cause}.") from None


def _unpack(header: dict[str, Any], arrays: dict[str, Any]) -> Checkpoint:
    settings, finished = Settings(**header["settings"]), arrays["replication"]
    records = Records.blank(len(settings.methods), finished.max() + 1, len(settings.truth))
    for field in BY_PARAMETER + BY_TEST:
        records.rows[field][:, finished] = arrays[field]
    records.errors[:, finished] = np.array(header["messages"], object)[arrays["error"]]
    records.done[finished] = True
    if header["version"] > 1:
        records.digests[finished] = arrays["digest"]
    return Checkpoint(settings, records)
