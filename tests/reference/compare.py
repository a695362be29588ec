"""Compare with R on random problems: python -m tests.reference.compare [--count N] [--store]"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.reference.judge import judge
from tests.reference.problems import random_problem

HERE = Path(__file__).parent


def ask_r(problems, rscript):
    with tempfile.TemporaryDirectory() as folder:
        questions, answers = Path(folder, "problems.json"), Path(folder, "answers.json")
        questions.write_text(json.dumps(problems))
        subprocess.run([rscript, HERE / "answers.R", questions, answers], check=True)
        return json.loads(answers.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--rscript", default="Rscript", help="an R with jsonlite, sandwich, statmod and MASS")
    parser.add_argument("--store", action="store_true", help="keep the problems and answers for the tests")
    options = parser.parse_args()
    problems = [random_problem(seed) for seed in range(options.first, options.first + options.count)]
    cases = list(zip(problems, ask_r(problems, options.rscript), strict=True))
    if options.store:
        (HERE / "answers.json.gz").write_bytes(gzip.compress(json.dumps(cases).encode(), mtime=0))
    outcomes = Counter()
    for problem, answer in cases:
        outcome = judge(problem, answer)
        if outcome.startswith("FAULT"):
            print(problem["seed"], problem["formula"], problem["options"], outcome)
        outcomes[outcome.split(":")[0]] += 1
    for outcome, count in outcomes.most_common():
        print(f"{count:6}  {outcome}")
    return bool(outcomes["FAULT"])


if __name__ == "__main__":
    sys.exit(main())
