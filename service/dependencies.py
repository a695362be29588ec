"""Typed lookups for routes."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from service.bodies import JsonBodies
from service.settings import Settings


@dataclass(frozen=True)
class Services:
    settings: Settings
    bodies: JsonBodies


def services_of(request: Request) -> Services:
    services: Services = request.scope["state"]["services"]
    return services


async def _services(request: Request) -> Services:
    return services_of(request)


AppServices = Annotated[Services, Depends(_services)]
