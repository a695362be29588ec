"""Prometheus metrics, summed over the workers when there are several."""

import os

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_registry = CollectorRegistry()

REQUEST_SECONDS = Histogram(
    "glmengine_request_seconds",
    "Time to answer a request.",
    ["operation", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600),
    registry=_registry,
)
FITS = Counter("glmengine_fits", "Fits, by whether the cache had the answer.", ["cache"], registry=_registry)
FIT_HITS, FIT_MISSES = FITS.labels("hit"), FITS.labels("miss")
JOBS = Gauge("glmengine_jobs", "Jobs by state.", ["state"], multiprocess_mode="mostrecent", registry=_registry)
STORED_BYTES = Gauge("glmengine_stored_bytes", "Size of the store.", multiprocess_mode="mostrecent", registry=_registry)
CALLS = Gauge("glmengine_calls", "Computing calls running or waiting.", multiprocess_mode="livesum", registry=_registry)


def exposition() -> bytes:
    if SHARED_FOLDER not in os.environ:
        return generate_latest(_registry)
    every_worker = CollectorRegistry()
    MultiProcessCollector(every_worker)  # type: ignore[no-untyped-call]
    return generate_latest(every_worker)
