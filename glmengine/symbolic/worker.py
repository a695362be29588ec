"""The process in which SymPy runs. It answers each line of JSON on its input with one line on its output."""

import resource
import signal
import sys
from contextlib import suppress

import msgspec
import psutil

from glmengine.errors import GlmError
from glmengine.symbolic.procedure import derive
from glmengine.symbolic.shapes import Refusal, Source


def serve(seconds: float, memory_bytes: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent; this process ends with its input.
    with suppress(ValueError):  # The system's own limit is lower, or it has none to set, as on macOS.
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + memory_bytes,) * 2)
    for line in sys.stdin.buffer:
        # The kernel ends the process when this much processor time is used, even inside one long multiplication.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            answer = msgspec.json.encode(derive(msgspec.json.decode(line, type=Source)))
        except GlmError as error:
            answer = msgspec.json.encode(Refusal(error.code, error.detail, error.field))
        except MemoryError:
            signal.raise_signal(signal.SIGPROF)  # Over a limit is one outcome, whichever limit it was.
        signal.setitimer(signal.ITIMER_PROF, 0)
        sys.stdout.buffer.write(answer + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve(float(sys.argv[1]), int(sys.argv[2]))
