"""Typed lookups for routes."""

from dataclasses import dataclass, field
from threading import Event
from typing import Annotated

from fastapi import Depends, Path, Request

from glmengine import Runtime
from service.bodies import FileBodies, JsonBodies
from service.calls import Calls
from service.jobs import JobRunner
from service.settings import Settings
from service.store import Store, StoredModel


@dataclass(frozen=True)
class Services:
    settings: Settings
    store: Store
    runtime: Runtime
    bodies: JsonBodies
    files: FileBodies
    calls: Calls
    runner: JobRunner
    stopping: Event = field(default_factory=Event)


def services_of(request: Request) -> Services:
    services: Services = request.scope["state"]["services"]
    return services


async def _services(request: Request) -> Services:
    return services_of(request)


AppServices = Annotated[Services, Depends(_services)]


def model_reference(example: str) -> object:
    return Path(description="A model's id, or an alias.", examples=[example])


ModelReference = Annotated[str, model_reference("example")]


def _model(id: ModelReference, services: AppServices) -> StoredModel:
    return services.store.models.get(id)


PathModel = Annotated[StoredModel, Depends(_model)]
