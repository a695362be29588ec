"""A table whose fit has a closed form, and ways to read replies."""

from threading import Event

from service import work
from tests.drills.server import until

# Least squares: the slope is Sxy / Sxx = 8 / 10, and the residual sum of squares is 3.6.
COLUMNS = {"x": [1, 2, 3, 4, 5], "y": [1, 3, 2, 5, 4]}
CSV = b"x,y\n1,1\n2,3\n3,2\n4,5\n5,4\n"
LINE = {"columns": COLUMNS, "formula": "y ~ x"}
FLAT = {"columns": COLUMNS, "formula": "y ~ 1"}
AT_TEN = {"rows": [{"x": 10}]}


def ok(reply):
    assert reply.status_code == 200, reply.text
    return reply.json()


def refusal(reply):
    assert reply.headers["content-type"] == "application/problem+json", reply.text
    assert reply.json()["status"] == reply.status_code
    return reply.status_code, reply.json()["code"]


def fit(client, request=LINE, **fields):
    return ok(client.post("/v1/models", json={**request, **fields}))


def job_in(client, id, *states):
    return until(lambda: (job := ok(client.get(f"/v1/jobs/{id}")))["state"] in states and job)


class HeldFits:
    """Makes each fit report progress and wait, as a long one would, until `go` is set."""

    def __init__(self, monkeypatch):
        self.go, self.started, self.stopped = Event(), [], []
        real = work.fit_table

        def held(table, spec, runtime):
            self.started.append(spec)
            try:
                while not self.go.wait(0.01):
                    runtime.watch(work.Progress("fitting", 3, 12.5))
            finally:
                self.stopped.append(spec)
            return real(table, spec, runtime=runtime)

        monkeypatch.setattr(work, "fit_table", held)
