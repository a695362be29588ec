"""Where passes over the rows run."""

from glmengine.executors.base import Executor, Shards, add
from glmengine.executors.local import LocalExecutor

__all__ = ["Executor", "LocalExecutor", "Shards", "add"]
