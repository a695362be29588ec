"""The process that holds one Python contestant. entrants/peers.R does the same for R.

A line of JSON on standard input is a job, which the entrant's function of that name prepares. Then `run` asks for a
measurement, and `read` for the answer that it gave. Each gets one line of JSON in reply.
"""

import json
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

from benchmarks.workloads import Skipped

Answer = dict[str, list[float]]
"""By name: a value, and its standard error where it has one."""

SPELL_SECONDS = 0.1
"""Quick runs are repeated for this long at a stretch, so that waiting on the pipe does not cool them."""


class Trial(NamedTuple):
    run: Callable[[], Any]
    """The work that is timed."""
    read: Callable[[Any], Answer] = lambda _: {}
    """What the result says, for comparing with others."""
    reset: Callable[[Any], object] = lambda _: None
    """Removes whatever would spare the next run some work."""
    measures_itself: bool = False
    """Whether the result is the figure, in place of the time taken."""


def sampled(means: Any) -> Answer:
    """About a thousand of a column of predictions."""
    return {f"row {row}": [float(means[row])] for row in range(0, len(means), len(means) // 1000 + 1)}


def measure(trial: Trial) -> tuple[float, Any]:
    """The best figure of a spell, and the last result."""
    figures, end = [], time.perf_counter() + SPELL_SECONDS
    while True:
        start = time.perf_counter()
        result = trial.run()
        stop = time.perf_counter()
        figures.append(result if trial.measures_itself else stop - start)
        if stop > end or trial.measures_itself:
            return min(figures), result
        trial.reset(result)


def main() -> None:
    replies, sys.stdout = sys.stdout, sys.stderr
    trial, result = Trial(lambda: None), None
    for line in sys.stdin:
        reply: dict[str, Any] = {}
        try:
            match line.strip():
                case "run":
                    reply["figure"], result = measure(trial)
                case "read":
                    reply["answer"] = trial.read(result)
                    trial.reset(result)
                    result = None
                case _:
                    job = json.loads(line)
                    trial = getattr(import_module(f"benchmarks.entrants.{sys.argv[1]}"), job.pop("task"))(**job)
        except Skipped as reason:
            reply = {"skipped": str(reason)}
        except ModuleNotFoundError as error:
            reply = {"skipped": f"{error.name} is not installed"}
        except Exception as error:
            reply = {"skipped": f"failed with {type(error).__name__}: {error}"}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
