"""Everything that outlives a process: a catalogue of rows, and immutable files."""

from time import time

from sqlalchemy import select

from service.settings import Settings
from service.store import tables
from service.store.aliases import Aliases
from service.store.catalogue import Catalogue, Record
from service.store.datasets import Datasets
from service.store.files import open_files
from service.store.jobs import UNFINISHED, Jobs
from service.store.lease import Lease
from service.store.models import Models, StoredModel
from service.store.vault import Vault

__all__ = ["Record", "Store", "StoredModel"]


class Store:
    def __init__(self, settings: Settings) -> None:
        self.catalogue = Catalogue(settings)
        self.lease = Lease(self.catalogue, settings.lease_seconds)
        self.vault = Vault(settings, self.catalogue, open_files(settings), self.lease)
        self.datasets = Datasets(self.catalogue, self.vault, settings)
        self.models = Models(self.catalogue, self.vault, settings.model_cache_bytes // settings.workers)
        self.aliases = Aliases(self.catalogue)
        self.jobs = Jobs(self.catalogue, self.vault, self.lease, settings.max_queued_jobs)
        self.lease.renew()

    def expire(self, days: float) -> None:
        """Deletes what is older than `days`, but for what an alias or an unfinished job may need."""
        cutoff, jobs = time() - days * 86_400, tables.jobs
        unfinished = jobs.c.state.in_(UNFINISHED)
        self.jobs.remove((jobs.c.renewed_at < cutoff) & ~unfinished)
        # A job's request may name any dataset or model, so none goes that was in date when a waiting job was sent.
        if oldest := self.catalogue.first(select(jobs.c.created_at).where(unfinished).order_by(jobs.c.created_at)):
            cutoff = oldest.created_at - days * 86_400
        aliased = tables.models.c.id.in_(select(tables.alias_history.c.model_id))
        self.models.remove((tables.models.c.renewed_at < cutoff) & ~aliased)
        self.datasets.remove(tables.datasets.c.renewed_at < cutoff)

    def close(self) -> None:
        self.lease.end()
        self.catalogue.close()
