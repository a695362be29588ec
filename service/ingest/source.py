"""Bytes that can be read many times, from memory or from disk."""

import gzip
import io
import os
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
from bs4 import UnicodeDammit

from glmengine.errors import GlmError
from service.ingest.options import FileLimits, Note

PIECE_BYTES = 2**20
SPOOL_BYTES = 2**26


class Source:
    def __init__(self, content: bytes | Path) -> None:
        self.content = content
        self.size = content.stat().st_size if isinstance(content, Path) else len(content)

    @classmethod
    def spool(cls, pieces: Iterable[bytes]) -> "Source":
        """Gather pieces in memory or, when they are many, in a file that lasts as long as the result."""
        pieces, held = iter(pieces), bytearray()
        for piece in pieces:
            held += piece
            if len(held) > SPOOL_BYTES:
                break
        else:
            return cls(bytes(held))
        descriptor, name = tempfile.mkstemp(prefix="glmengine-")
        path = Path(name)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(held)
                file.writelines(pieces)
        except BaseException:
            path.unlink()
            raise
        source = cls(path)
        weakref.finalize(source, path.unlink, missing_ok=True)
        return source

    def open(self) -> BinaryIO:
        return self.content.open("rb") if isinstance(self.content, Path) else io.BytesIO(self.content)

    def open_arrow(self) -> pa.NativeFile:
        # Not a memory map, whose pages would count as the process's memory.
        return pa.OSFile(str(self.content)) if isinstance(self.content, Path) else pa.BufferReader(self.content)

    def read(self, size: int = -1) -> bytes:
        with self.open() as file:
            return file.read(size)

    def pieces(self) -> Iterator[bytes]:
        """The content in pieces that end on an ASCII byte, so that no character of UTF-8 is cut in two."""
        with self.open() as file:
            while piece := file.read(PIECE_BYTES):
                end = bytearray(piece[-1:])
                while end[-1] > 127 and len(end) < PIECE_BYTES and (byte := file.read(1)):
                    end += byte
                yield piece + end[1:] if len(end) > 1 else piece


def gunzip(source: Source, limits: FileLimits) -> Source:
    def pieces() -> Iterator[bytes]:
        size = 0
        with source.open() as packed, gzip.open(packed) as file:
            while piece := file.read(PIECE_BYTES):
                size += len(piece)
                limits.check_unpacked(size, source.size)
                yield piece

    try:
        return Source.spool(pieces())
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise GlmError(
            "invalid_file", f"The gzip file is damaged or cut short ({error}). With curl, send it by --data-binary."
        ) from None


def as_utf8(source: Source) -> tuple[Source, list[Note]]:
    sample = next((piece for piece in source.pieces() if not piece.isascii()), None)
    if sample is None:
        return source, []
    # A piece of UTF-16 can end in the middle of a byte pair.
    padded = sample + b"\0" * (len(sample) % 2)
    encoding = UnicodeDammit(padded, user_encodings=["utf-8", "windows-1252"]).original_encoding
    if encoding == "utf-8":
        return source, []
    try:
        with io.TextIOWrapper(source.open(), encoding, newline="") as file:
            converted = Source.spool(text.encode() for text in iter(lambda: file.read(PIECE_BYTES), ""))
    except (UnicodeError, LookupError):
        raise not_text() from None
    return converted, [Note("encoding", f"The text was read as {encoding}.")]


def not_text() -> GlmError:
    return GlmError(
        "invalid_file",
        "The file is not text in UTF-8, UTF-16 with a byte-order mark or Windows-1252, or it mixes them. "
        "Send CSV or JSON saved as UTF-8, xlsx, Parquet or Arrow.",
    )
