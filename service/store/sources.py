"""Datasets that stay where they are: Parquet files under the roots that the operator lists."""

import os
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
from pyarrow import fs

from glmengine import Runtime, Table
from glmengine.errors import GlmError, quoted
from glmengine.parquet import File, find_files
from glmengine.table import Partition
from service.identity import source_id
from service.ingest import ColumnSummary
from service.problems import ServiceError
from service.settings import Settings
from service.store.files import S3, s3


class Source(NamedTuple):
    location: str
    filesystem: fs.FileSystem
    files: list[File]

    @property
    def id(self) -> str:
        return source_id(self.location, [(file.path, file.version) for file in self.files])


def find_source(location: str, settings: Settings) -> Source:
    """The files that are there now. Nothing outside the roots is opened, not even by way of a link."""
    in_s3, roots = location.startswith(S3), settings.dataset_roots
    if in_s3:
        allowed = [root.removeprefix(S3) for root in roots if root.startswith(S3)]
    else:
        allowed = [os.path.realpath(root) for root in roots if not root.startswith(S3)]

    def checked(path: str) -> str:
        if path.isprintable() and path.startswith("/") != in_s3:
            real = PurePosixPath(path if in_s3 else os.path.realpath(path))
            if ".." not in real.parts and any(map(real.is_relative_to, allowed)):
                return str(real)
        cure = f"Choose a place under {', '.join(roots)}" if roots else "The operator has listed none in dataset_roots"
        raise ServiceError("forbidden", f"{quoted(location, 300)} leads outside the roots for datasets. {cure}.")

    path = checked(location.removeprefix(S3))
    filesystem = s3(settings) if in_s3 else fs.LocalFileSystem()
    return Source(S3 * in_s3 + path, filesystem, find_files(filesystem, path, checked))


def survey(table: Table, runtime: Runtime) -> list[ColumnSummary]:
    """Reads every cell once, so that a bad file is found now rather than in some fit."""
    names = table.names
    if not table.n_rows:
        raise GlmError("no_rows", "The files have column names but no rows.")

    def missing(rows: Partition) -> np.ndarray:
        masks = (rows.column(name).missing() for name in names)
        return np.array([0 if mask is None else np.count_nonzero(mask) for mask in masks])

    with runtime.start(table) as run:
        counts = run.partitions.reduce(missing).tolist()
    return [ColumnSummary(name, table.kinds[name], count) for name, count in zip(names, counts, strict=True)]
