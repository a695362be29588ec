"""Drives contestants under a time cap, and compares their answers."""

import json
import math
import os
import select
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import Struct

from benchmarks.worker import Answer
from benchmarks.workloads import Skipped

ROOT = Path(__file__).parent.parent
UNTIMED_SECONDS = 300
REPEATS = 5
# Peers stop earlier than we do, and take their standard errors from the weights of the last step but one.
TOLERANCE = 0.002


class Outcome(Struct, omit_defaults=True):
    figure: float | None = None
    """Seconds or bytes. None if the contestant was skipped."""
    capped: bool = False
    """Whether it was stopped, so that its true figure is larger."""
    skipped: str | None = None
    gap: float | None = None
    """How far its answer is from ours. None if there was none to compare."""

    @property
    def differs(self) -> bool:
        return self.gap is not None and self.gap > TOLERANCE


class Contestant:
    """A worker process. It starts when it is first needed, and again after it has been stopped at a cap."""

    def __init__(self, command: list[str] | str, scratch: Path) -> None:
        """In place of a command, a string says why there is none."""
        self.command, self.scratch = command, scratch
        self.process: subprocess.Popen[str] | None = None
        self.answer: Answer = {}

    def measure(self, job: dict[str, Any], cap: float, budget: float = 2, expected: Answer | None = None) -> Outcome:
        """The best of a few measurements: none may pass `cap` seconds, and none starts after `budget` seconds."""
        self.answer = {}
        figures: list[float] = []
        try:
            self._ask(json.dumps(job), UNTIMED_SECONDS)
            end = time.monotonic() + budget
            while len(figures) < REPEATS and (not figures or time.monotonic() < end):
                try:
                    figures.append(self._ask("run", cap)["figure"])
                except TimeoutError:
                    break
                self.answer = self._ask("read", UNTIMED_SECONDS)["answer"]
        except (Skipped, TimeoutError) as reason:
            return Outcome(skipped=str(reason))
        if not figures:
            return Outcome(cap, capped=True)
        return Outcome(min(figures), gap=gap(expected, self.answer) if expected else None)

    def stop(self) -> None:
        if self.process is not None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)  # With any server that it started.
            self.process.communicate()
            self.process = None

    def _ask(self, line: str, seconds: float) -> dict[str, Any]:
        if isinstance(self.command, str):
            raise Skipped(self.command)
        log = self.scratch / "stderr"
        if self.process is None:
            with log.open("w") as errors:
                self.process = subprocess.Popen(
                    self.command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    text=True,
                    cwd=ROOT,
                    env=os.environ | {"TMPDIR": str(self.scratch), "DO_NOT_TRACK": "1"},
                    start_new_session=True,
                )
        print(line, file=self.process.stdin, flush=True)
        assert self.process.stdout is not None
        if not select.select([self.process.stdout], [], [], seconds)[0]:
            self.stop()
            raise TimeoutError(f"gave no reply in {seconds:g} s")
        if not (text := self.process.stdout.readline()):
            self.stop()
            raise Skipped("its process ended. " + "".join(log.read_text().strip().splitlines()[-1:]))
        reply: dict[str, Any] = json.loads(text)
        if "skipped" in reply:
            raise Skipped(reply["skipped"])
        return reply


@contextmanager
def contestant(command: list[str] | str) -> Iterator[Contestant]:
    with TemporaryDirectory(prefix="glmengine-bench-") as scratch:
        entered = Contestant(command, Path(scratch))
        try:
            yield entered
        finally:
            entered.stop()


def gap(ours: Answer, theirs: Answer) -> float:
    """The largest difference in all that a peer reports, as a fraction of our standard error or else our value."""
    if not theirs or not theirs.keys() <= ours.keys():
        return 1e9
    gaps = [
        abs(float(mine) - float(other)) / (abs(ours[name][-1]) or 1)
        for name, values in theirs.items()
        for mine, other in zip(ours[name], values, strict=True)
    ]
    return max(value if math.isfinite(value) else 1e9 for value in gaps)
