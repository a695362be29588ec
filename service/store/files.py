"""Where stored files live: one narrow interface, for a folder and for S3."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from pyarrow import fs

from service.problems import ServiceError
from service.settings import MIB, Settings

S3 = "s3://"


class Files(Protocol):
    """Immutable files by name. No name is ever written twice."""

    filesystem: fs.FileSystem

    def path(self, name: str) -> str:
        """Where `filesystem` finds the file."""

    def put(self, name: str, source: Path) -> None:
        """Takes a finished local file, durably. `source` may be gone afterwards."""

    def delete(self, name: str) -> None:
        """Does nothing if the file is absent."""

    def names(self) -> list[str]: ...


def open_files(settings: Settings) -> Files:
    location = settings.files_location or str(settings.data_dir / "files")
    if location.startswith(S3):
        return ObjectFiles(s3(settings), location.removeprefix(S3))
    return FolderFiles(Path(location).resolve())


def s3(settings: Settings) -> fs.S3FileSystem:
    """It holds no keys, so none travels to a Dask worker. Writes wait for the network, or they would pile up."""
    return fs.S3FileSystem(endpoint_override=settings.s3_endpoint, background_writes=False, request_timeout=60)


class FolderFiles:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self.filesystem, self._folder = fs.LocalFileSystem(), folder

    def path(self, name: str) -> str:
        return str(self._folder / name)

    def put(self, name: str, source: Path) -> None:
        try:
            source.replace(self._folder / name)
        except OSError as error:
            if error.errno != errno.EXDEV:  # A shared folder is on another device.
                raise
            shutil.copyfile(source, self._folder / name)
        _flush(self._folder / name)
        _flush(self._folder)

    def delete(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)

    def names(self) -> list[str]:
        return [path.name for path in self._folder.iterdir()]


class ObjectFiles:
    def __init__(self, filesystem: fs.FileSystem, prefix: str) -> None:
        self.filesystem, self._prefix = filesystem, prefix

    def path(self, name: str) -> str:
        return f"{self._prefix}/{name}"

    def put(self, name: str, source: Path) -> None:
        with reaching(), source.open("rb") as file, self.filesystem.open_output_stream(self.path(name), None) as out:
            shutil.copyfileobj(file, out, 16 * MIB)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), reaching():
            self.filesystem.delete_file(self.path(name))

    def names(self) -> list[str]:
        with reaching():
            found = self.filesystem.get_file_info(fs.FileSelector(self._prefix, allow_not_found=True))
        return [info.base_name for info in found if info.is_file]


@contextmanager
def reaching() -> Iterator[None]:
    """An object store's failures are the OSErrors that have no number."""
    try:
        yield
    except OSError as error:
        if error.errno or isinstance(error, FileNotFoundError):
            raise
        raise ServiceError("unavailable", f"The store of files failed: {error}") from error


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
