"""Aliases: stable names that callers use while the model behind them changes."""

from typing import Annotated, Literal

from fastapi import Path, Query
from pydantic import ConfigDict, Field

from glmengine.errors import GlmError
from service.dependencies import AppServices
from service.problems import problems
from service.routing import READ, api_router
from service.schemas import Deleted, Page, Paging, Reply, StrictRequest, Timestamp

router = api_router("Aliases")
AliasName = Annotated[
    str,
    Path(
        pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$",
        description="Up to 64 letters, digits, dots, dashes and underscores.",
        examples=["example"],
    ),
]


class Alias(Reply):
    name: str
    model_id: str
    version: int
    """Counts from 1, and goes up with each switch."""
    updated_at: Timestamp


class AliasPage(Page):
    aliases: list[Alias]


class AliasChange(Reply):
    version: int
    model_id: str
    action: Literal["set", "rollback"]
    created_at: Timestamp


class AliasHistory(Page):
    history: list[AliasChange]


class SwitchRequest(StrictRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{}]})

    expected_version: int | None = Field(default=None, ge=0)
    """Switch only if the alias is at this version; 0 means that it must be new."""


class AliasRequest(SwitchRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"model_id": "example"}]})

    model_id: str
    """A model's id, or another alias, whose present model is taken."""


@router.put("/aliases/{name}", responses=problems(404, 409))
def set_alias(name: AliasName, body: AliasRequest, services: AppServices) -> Alias:
    """Point an alias at a model. From the reply on, the name means that model wherever an id is taken."""
    if name.startswith("m_"):
        raise GlmError("invalid_request", "Names that start with m_ are model ids. Choose another.", field="name")
    return Alias.model_validate(services.store.aliases.point(name, body.model_id, body.expected_version))


@router.get("/aliases", openapi_extra=READ)
def list_aliases(paging: Annotated[Paging, Query()], services: AppServices) -> AliasPage:
    """List the aliases by name."""
    rows, total = services.store.aliases.page(paging.offset, paging.limit)
    return AliasPage.model_validate({"aliases": rows, "total": total})


@router.get("/aliases/{name}", responses=problems(404), openapi_extra=READ)
def get_alias(name: AliasName, services: AppServices) -> Alias:
    """The model that an alias points at."""
    return Alias.model_validate(services.store.aliases.get(name))


@router.get("/aliases/{name}/history", responses=problems(404), openapi_extra=READ)
def get_alias_history(name: AliasName, paging: Annotated[Paging, Query()], services: AppServices) -> AliasHistory:
    """Every switch of an alias, newest first."""
    rows, total = services.store.aliases.history(name, paging.offset, paging.limit)
    return AliasHistory.model_validate({"history": rows, "total": total})


@router.post("/aliases/{name}/rollback", responses=problems(404, 409))
def roll_back_alias(name: AliasName, services: AppServices, body: SwitchRequest) -> Alias:
    """Go back to the model before the present one. Repeating it goes further back."""
    return Alias.model_validate(services.store.aliases.roll_back(name, body.expected_version))


@router.delete("/aliases/{name}", responses=problems(404))
def delete_alias(name: AliasName, services: AppServices) -> Deleted:
    """Delete an alias and its history. Its models stay."""
    services.store.aliases.delete(name)
    return Deleted(deleted=name)
