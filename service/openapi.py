"""The OpenAPI document, finished so that client generators make good use of it."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from glmengine import FAMILIES, FAMILY_SYNONYMS, LINKS
from service.problems import Problem, problems
from service.schemas import COLUMNS_SCHEMA, ROW_SCHEMA

DESCRIPTION = """\
Upload a table, fit a generalized linear model with an R formula, and predict from it.

- A success has status 200. An error is `application/problem+json`, with a stable `code` and a `detail` that names
  the cause and the cure.
- A reply never holds NaN or infinity. It holds `null`, with the reason in a `status` or in `warnings`.
- Ids are hashes: the same table and request give the same model, from the cache.
- To run the examples on a model, send the example of `fit`, and with `set_alias` point `example` at the id that it
  gives. `rates` stands for the same fit with the `poisson` family.
"""
TAGS = {
    "Datasets": "Tables, stored under the hash of their contents.",
    "Models": "Fit, look up, export and import.",
    "Prediction": "Means, standard errors and intervals for new rows.",
    "Analyses": "The questions that follow a fit.",
    "Links": "Link functions, and whether the choice among them matters.",
    "Families": "Distributions of the response.",
    "Derivations": "From a density to its canonical link, in checked steps.",
    "Aliases": "Names for models, with history and rollback.",
    "Jobs": "Any long call, in the background.",
    "Service": "Health, metrics and storage.",
}
NUMBER_FORMATS = {"number": "double", "integer": "int64"}  # Go and Java clients get 32 bits without these.
# Left inline, each use of these would be a type of its own in a client, with a name like FitRequestRowsType0Item.
NAMED: dict[str, dict[str, Any]] = {
    "FamilyName": {"type": "string", "enum": sorted([*FAMILIES, *FAMILY_SYNONYMS])},
    "LinkName": {"type": "string", "enum": sorted(LINKS)},
    "Columns": COLUMNS_SCHEMA,
    "Row": ROW_SCHEMA,
}


def document(app: FastAPI) -> dict[str, Any]:
    found = get_openapi(title=app.title, version=app.version, description=DESCRIPTION, routes=app.routes)
    found["info"]["license"] = {"name": "MIT", "identifier": "MIT"}  # OpenAPI Generator insists on both.
    operations = [operation for path in found["paths"].values() for operation in path.values()]
    for operation in operations:
        _finish(operation)
    used = dict.fromkeys(tag for operation in operations for tag in operation.get("tags", ()))
    found["tags"] = [{"name": tag, "description": TAGS.get(tag, tag)} for tag in {**TAGS, **used} if tag in used]
    order = [tag["name"] for tag in found["tags"]]
    found["paths"] = dict(sorted(found["paths"].items(), key=lambda path: order.index(_first_tag(path[1]))))
    schemas = found["components"]["schemas"]
    for replaced in ("HTTPValidationError", "ValidationError"):
        schemas.pop(replaced, None)
    schemas["Problem"] = Problem.model_json_schema()
    found["components"]["securitySchemes"] = {
        "apiKey": {"type": "http", "scheme": "bearer", "description": "Needed unless the service is on loopback."}
    }
    _tidy(found)
    schemas |= NAMED
    return found


def _first_tag(methods: dict[str, Any]) -> str:
    return str(next(iter(methods.values()))["tags"][0])


def _finish(operation: dict[str, Any]) -> None:
    access = operation.setdefault("x-access", "full")
    operation["security"] = [] if access == "public" else [{"apiKey": []}, {}]
    statuses = {int(status) for status in operation["responses"] if status != "200"} | {403}
    if access != "public":
        statuses |= {401, 500, 503}
    if "requestBody" in operation:
        statuses |= {408, 413, 422}
    operation["responses"] |= {str(status): reply for status, reply in problems(*statuses).items()}
    operation["responses"] = dict(sorted(operation["responses"].items()))
    operation["summary"] = operation["summary"].capitalize()
    if events := operation["responses"]["200"].get("content", {}).get("text/event-stream"):
        events.pop("itemSchema", None)  # From OpenAPI 3.2, and refused by generators that read 3.1.
        # Untyped, since some tools take this for the whole stream and others for one event.
        events["schema"] = {"description": "Each event's data is a `Job` in JSON."}
    for parameter in operation.get("parameters", ()):
        schema = parameter["schema"]
        schema.pop("title", None)
        match schema.get("anyOf"):
            case [given, {"type": "null"}]:  # A query has no null: an option is given or left out.
                del schema["anyOf"]
                schema |= given


def _tidy(node: object) -> None:
    if isinstance(node, list):
        for item in node:
            _tidy(item)
    elif isinstance(node, dict):
        _refer_by_name(node)
        if isinstance(node.get("type"), str) and node["type"] in NUMBER_FORMATS:
            node.setdefault("format", NUMBER_FORMATS[node["type"]])
        for name, child in node.items():
            if name == "properties":
                for field in child.values():
                    field.pop("title", None)  # Generators name inline types by title, and titles collide.
            if name not in ("example", "examples", "default"):
                _tidy(child)


def _refer_by_name(node: dict[str, Any]) -> None:
    ordered = node | {"enum": sorted(node.get("enum", ()), key=str)}
    for name, schema in NAMED.items():
        if schema.items() <= ordered.items():
            for keyword in schema:
                del node[keyword]
            node["$ref"] = f"#/components/schemas/{name}"
