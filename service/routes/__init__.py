"""One module for each resource. Each has a `router`, and is found here without being listed."""

from importlib import import_module
from pkgutil import iter_modules

from fastapi import APIRouter

# Jobs come last, because their schemas list the operations that the others declare.
_names = sorted((module.name for module in iter_modules(__path__)), key=lambda name: (name == "jobs", name))
ROUTERS: list[APIRouter] = [import_module(f"{__name__}.{name}").router for name in _names]
