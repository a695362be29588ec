"""Every setting, defined once. Each is a flag of `glmengine serve` and a GLMENGINE_* variable."""

import os
import re
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import psutil
from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from glmengine.limits import DEFAULT_LIMITS, Limits
from service.ingest import FileLimits

T = TypeVar("T")
MIB, GIB = 2**20, 2**30


def _split(value: object) -> object:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _hard_to_guess(key: SecretStr) -> SecretStr:
    if len(key.get_secret_value()) < 16:
        raise ValueError("a key needs at least 16 characters")
    return key


def _as_browsers_send_it(origin: str) -> str:
    if not re.fullmatch(r"\w+://[^/*\s]+/?", origin):
        raise ValueError("an origin is a scheme and a host, such as https://dashboard.example.com")
    return origin.removesuffix("/").lower()


def _folder_or_bucket(location: str) -> str:
    if not re.fullmatch(r"/.*|s3://[a-z0-9][a-z0-9.-]*(/[^?#]*)?", location):
        raise ValueError("a location is an absolute path, or a URL such as s3://bucket/prefix")
    return location.rstrip("/") or "/"


def _dask_is_installed(address: str) -> str:
    if not find_spec("distributed"):
        raise ValueError("Dask is not installed: pip install 'glmengine[dask]'")
    return address


Location = Annotated[str, AfterValidator(_folder_or_bucket)]
CommaList = Annotated[list[T], NoDecode, BeforeValidator(_split)]
Origin = Annotated[str, AfterValidator(_as_browsers_send_it)]
Key = Annotated[SecretStr, AfterValidator(_hard_to_guess)]


def machine_memory() -> int:
    """The memory that this process may use, which in a container is less than the host's."""
    total: int = psutil.virtual_memory().total
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            total = min(total, int(Path(limit).read_text()))
    return total


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="GLMENGINE_",
        env_ignore_empty=True,
        frozen=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
    )

    host: str = "127.0.0.1"
    """Address to listen on. Any but loopback needs API keys."""
    port: int = Field(default=8000, ge=1, le=65535)
    """Port to listen on."""
    workers: PositiveInt = 1
    """Server processes. They share the store and divide the memory budgets."""
    data_dir: Path = Path("glmengine-data")
    """Folder for the catalogue, the stored files and uploads in progress."""
    database_url: SecretStr | None = None
    """A catalogue for replicas, as postgresql://user:password@host/name. Default: SQLite in the data folder."""
    files_location: Location | None = None
    """The folder or s3://bucket/prefix where replicas share the stored files. Default: in the data folder."""
    s3_endpoint: str | None = Field(default=None, pattern=r"^https?://")
    """URL of an S3 server other than Amazon's. Keys and region come from the usual AWS_* variables."""
    dataset_roots: CommaList[Location] = []
    """Folders and s3:// prefixes under which Parquet files may be registered as datasets. Default: none."""
    dask_scheduler: Annotated[str, AfterValidator(_dask_is_installed)] | None = None
    """Address of a Dask scheduler, such as tcp://scheduler:8786, for fits and analyses of streamed datasets."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """`info` logs every request."""

    api_keys: CommaList[Key] = []
    """Keys with full access, separated by commas."""
    read_keys: CommaList[Key] = []
    """Keys that may predict and read, and see no training rows."""
    allowed_hosts: CommaList[str] = []
    """Host names that callers may use, besides loopback. Default: any when keys are needed, else none."""
    cors_origins: CommaList[Origin] = []
    """Origins whose pages may call the API, such as https://dashboard.example.com."""

    quota_bytes: ByteSize | None = None
    """Most that datasets, models and jobs may take up together, such as 50GB. Default: no quota."""
    min_free_bytes: ByteSize = ByteSize(64 * MIB)
    """Free disk space below which new writes are refused."""
    retention_days: PositiveFloat | None = None
    """Delete datasets, models and finished jobs past this age, sparing aliased models. Default: keep all."""

    work_memory_bytes: ByteSize = Field(default_factory=lambda: ByteSize(machine_memory() // 2))
    """Memory for work in progress. Default: half of the machine's."""
    stream_bytes: ByteSize = ByteSize(512 * MIB)
    """A table that would take more memory than this stays on disk, and is read block by block."""
    table_cache_bytes: ByteSize = Field(default_factory=lambda: ByteSize(min(machine_memory() // 8, 4 * GIB)))
    """Memory for recently used tables. Default: an eighth of the machine's, up to 4 GiB."""
    model_cache_bytes: ByteSize = Field(default_factory=lambda: ByteSize(min(machine_memory() // 16, 512 * MIB)))
    """Memory for recently used models. Default: a sixteenth of the machine's, up to 512 MiB."""
    max_running: PositiveInt = Field(default_factory=lambda: max(2, min(os.cpu_count() or 1, 4)))
    """Large computations that one worker runs at once. Default: one a core, from 2 to 4."""
    max_calls: PositiveInt = 128
    """Computing calls that one worker holds, running or waiting. More get 503."""
    max_queued_jobs: PositiveInt = 1000
    """Jobs that may wait. More get 429."""
    job_attempts: PositiveInt = 5
    """Times that a job's worker may die before the job is given up as the likely cause."""

    request_seconds: PositiveFloat = 600
    """Deadline for a call that could have been a job."""
    job_seconds: PositiveFloat = 86_400
    """Longest that a job, an upload or a bulk prediction may run."""
    body_idle_seconds: PositiveFloat = 30
    """Longest pause in a request's body."""
    lease_seconds: PositiveFloat = 20
    """Silence after which a worker counts as dead and others take up its jobs."""
    stop_seconds: PositiveInt = 25
    """Time that calls in progress get to finish when the service is told to stop."""

    max_upload_bytes: ByteSize = ByteSize(32 * GIB)
    """Largest file, after decompression too."""
    max_json_bytes: ByteSize = ByteSize(256 * MIB)
    """Largest JSON request, after decompression too."""
    max_document_bytes: ByteSize = ByteSize(512 * MIB)
    """Largest xlsx or JSON file, unpacked. These are read whole."""
    max_document_cells: PositiveInt = 50_000_000
    """Most cells in an xlsx or JSON table."""
    max_expansion: PositiveInt = 200
    """Most that a compressed file may grow, as a multiple."""
    max_rows: PositiveInt = 1_000_000_000
    """Most rows in a table."""
    max_columns: PositiveInt = 20_000
    """Most columns in a table."""
    max_formula_length: PositiveInt = DEFAULT_LIMITS.formula_length
    """Most characters in a formula or filter."""
    max_formula_depth: PositiveInt = DEFAULT_LIMITS.formula_depth
    """Deepest nesting in a formula or filter."""
    max_terms: PositiveInt = DEFAULT_LIMITS.terms
    """Most terms in an expanded formula."""
    max_coefficients: PositiveInt = DEFAULT_LIMITS.coefficients
    """Most coefficients in a model."""
    max_design_bytes: ByteSize = ByteSize(DEFAULT_LIMITS.design_bytes)
    """Most working memory for one design's cross-products."""

    @cached_property
    def limits(self) -> Limits:
        return Limits(
            formula_length=self.max_formula_length,
            formula_depth=self.max_formula_depth,
            terms=self.max_terms,
            coefficients=self.max_coefficients,
            design_bytes=int(self.max_design_bytes),
        )

    @cached_property
    def file_limits(self) -> FileLimits:
        return FileLimits(
            unpacked_bytes=int(self.max_upload_bytes),
            rows=self.max_rows,
            columns=self.max_columns,
            expansion=self.max_expansion,
            document_bytes=int(self.max_document_bytes),
            document_cells=self.max_document_cells,
            memory_bytes=min(self.stream_bytes, self.work_memory_bytes // self.workers // 4),
        )
