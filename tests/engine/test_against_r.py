"""A slice of `make compare`, from stored answers. Remake it with `make compare ARGS="--count 250 --store"`."""

import gzip
import json
from collections import Counter
from pathlib import Path

from tests.reference.judge import judge


def test_stored_answers_from_r(fit):
    cases = json.loads(gzip.decompress((Path(__file__).parents[1] / "reference/answers.json.gz").read_bytes()))
    outcomes = {problem["seed"]: judge(problem, answer, fit) for problem, answer in cases}
    assert {seed: outcome for seed, outcome in outcomes.items() if outcome.startswith("FAULT")} == {}
    assert Counter(outcomes.values())["same as R"] > 0.6 * len(cases)
