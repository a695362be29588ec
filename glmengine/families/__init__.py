"""Distributions of the response: one file each, found on import."""

import importlib
import pkgutil

from glmengine.families.base import FAMILIES, FAMILY_SYNONYMS, Derivatives, Family, Response, make_family

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["FAMILIES", "FAMILY_SYNONYMS", "Derivatives", "Family", "Response", "make_family"]
