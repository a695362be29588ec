"""Points most of Schemathesis's requests at things that exist. Random ids and names would all stop at a 404 or 422."""

import json
import os
from random import Random

import schemathesis

STORED = json.loads(os.environ["STORED"])
COLUMNS = ["age", "income", "region", "bought"]
NAME_COLUMNS = {"weights", "frequency_weights", "sampling_weights", "offset", "exposure", "trials", "cluster"}
ODD_VALUES = [None, 0, -1, 1e308, "", "x", True, [], {}]
ROW = {"age": 40, "income": 55, "region": "north", "bought": "yes"}


@schemathesis.hook
def before_call(context, case, kwargs):
    random = Random(repr((case.operation.label, case.path_parameters, case.query, case.body)))
    if isinstance(case.body, dict):
        # Always, so that no request names a place outside the check's own folder.
        for part in (case.body, case.body.get("register_dataset")):
            if isinstance(part, dict) and isinstance(part.get("location"), str):
                part["location"] = STORED["root"] + random.choice(["", "/part.parquet", "/part.parquet", "/absent"])
    if case.method.upper() == "DELETE" or random.random() < 0.2:
        return
    is_example = case.meta.phase.name == "examples"
    resource = STORED.get(case.operation.path.partition("/{")[0])
    if resource and not (is_example and case.operation.path.startswith("/v1/models/")):
        case.path_parameters = {name: random.choice(resource) for name in case.path_parameters}
    if is_example:
        return
    if case.query:
        case.query = {name: value for name, value in case.query.items() if random.random() < 0.5}
    if case.operation.path == "/v1/models/import":
        case.body = altered(STORED["export"], random) if random.random() < 0.7 else STORED["export"]
    elif isinstance(case.body, bytes):
        case.body = b"age,income,region\n40,55,north\n61,NA,south\n" + case.body[: random.choice([0, 20])]
    elif isinstance(case.body, dict):
        case.body = plausible(case.body, case.operation.path, random)


def plausible(body, path, random):
    """The body with real names in it, and the generated numbers and choices left as they are."""
    if "formula" in body:
        options = {name: value for name, value in body.items() if name == "variable" or random.random() < 0.2}
        body = {name: value for name, value in options.items() if name not in ("columns", "rows")}
        body |= random.choice(STORED["fits"])
    elif path.endswith(("/predict", "/evaluation")):
        body = {name: value for name, value in body.items() if name not in ("columns", "dataset_id")}
        body["rows"] = [ROW, ROW | {random.choice(COLUMNS): random.choice(ODD_VALUES)}]
    elif path.endswith("/doses"):
        return body | {"variable": "age", "at": {"income": 55, "region": "north"}}
    real = {
        **dict.fromkeys([*NAME_COLUMNS, "variable"], random.choice(COLUMNS)),
        **dict.fromkeys(["variables", "by"], random.sample(COLUMNS, 2)),
        "at": {random.choice(COLUMNS): random.choice([*ROW.values(), None, 1e308])},
        "constraints": random.sample(["age = 0", "2 * age = 1e308", "region[north] = region[west]"], 2),
        "density": random.choice(["p * (1 - p)^y", "p * exp(-p * y)"]),
        "parameter": "p",
        "model_id": random.choice(STORED["/v1/models"]),
        "models": random.choices(STORED["/v1/models"], k=2),
    }
    return {name: real.get(name, value) for name, value in body.items()}


def altered(value, random):
    """A copy with one odd value somewhere inside."""
    if not isinstance(value, dict | list) or not value or random.random() < 0.1:
        return random.choice(ODD_VALUES)
    copy, place = value.copy(), random.choice([*value] if isinstance(value, dict) else range(len(value)))
    copy[place] = altered(value[place], random)
    return copy
