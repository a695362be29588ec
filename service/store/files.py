"""Where stored files live: one narrow interface, and its form for a folder."""

import os
from pathlib import Path
from typing import Protocol

import pyarrow as pa


class Files(Protocol):
    """Immutable files by name. No name is ever written twice."""

    def put(self, name: str, source: Path) -> None:
        """Takes a finished local file, durably and all at once. `source` may be gone afterwards."""

    def open(self, name: str) -> pa.NativeFile:
        """A seekable reader. Raises FileNotFoundError."""

    def delete(self, name: str) -> None:
        """Does nothing if the file is absent."""

    def names(self) -> list[str]: ...


class FolderFiles:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self._folder = folder

    def put(self, name: str, source: Path) -> None:
        _flush(source)
        source.replace(self._folder / name)
        _flush(self._folder)

    def open(self, name: str) -> pa.NativeFile:
        return pa.OSFile(str(self._folder / name))

    def delete(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)

    def names(self) -> list[str]:
        return [path.name for path in self._folder.iterdir()]


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
