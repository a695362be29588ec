"""Mixed load from 64 clients, with the server's memory sampled: python -m tests.drills.soak [SECONDS]."""

import random
import statistics
import sys
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryDirectory

import httpx

from tests.drills.server import FIT, ONE_ROW, Server, table_file

CLIENTS, KEPT = 64, 150


class Load:
    def __init__(self, server):
        self.server, self.file = server, table_file(0, 5000)
        self.datasets = deque([server.upload(self.file)])
        self.models = deque([server.fit(self.datasets[0])["id"]])
        self.jobs = deque(["none"], maxlen=50)
        server.call("PUT", "/v1/aliases/live", json={"model_id": self.models[0]})

    def requests(self, pick):
        """Weights, and what to send. Clients delete what others are using, so 404 and 409 are fair answers."""
        dataset, model, job = pick.choice(self.datasets), pick.choice(self.models), pick.choice(self.jobs)
        rows = pick.choice([500, 20_000])
        hit = {"dataset_id": dataset, **FIT}
        miss = {**hit, "confidence_level": pick.uniform(0.5, 0.99)}
        return [
            (30, "POST", "/v1/models/live/predict", ONE_ROW, None),
            (15, "POST", f"/v1/models/{model}/predict", ONE_ROW, None),
            (3, "POST", f"/v1/models/{model}/predict/bulk", lambda: self.file, None),
            (10, "POST", "/v1/models", hit, None),
            (8, "POST", "/v1/models", miss, self.models),
            (3, "POST", "/v1/models", {**hit, "formula": "y ~ nothing"}, None),
            (3, "POST", "/v1/datasets", lambda: table_file(pick.getrandbits(32), rows), self.datasets),
            (3, "POST", "/v1/jobs", {"fit": miss}, self.jobs),
            (3, "GET", f"/v1/jobs/{job}/result", None, None),
            (1, "POST", f"/v1/jobs/{job}/cancel", None, None),
            (2, "PUT", "/v1/aliases/live", {"model_id": model}, None),
            (3, "GET", f"/v1/models/{model}", None, None),
            (2, "GET", "/v1/models?limit=20", None, None),
            (1, "GET", "/metrics", None, None),
        ]  # fmt: skip

    def client(self, seed, deadline):
        pick, seen = random.Random(seed), Counter()
        with httpx.Client(base_url=self.server.url, timeout=120, trust_env=False, verify=False) as http:
            while time.monotonic() < deadline:
                requests = self.requests(pick)
                _, method, path, body, made = pick.choices(requests, [request[0] for request in requests])[0]
                reply = http.request(method, path, **({"content": body()} if callable(body) else {"json": body}))
                replies = [reply]
                if made is not None and reply.is_success:
                    made.append(reply.json()["id"])
                    if len(made) > KEPT:
                        replies.append(http.delete(f"{path}/{made.popleft()}"))
                seen.update((each.status_code, each.json()["code"] if each.is_error else "ok") for each in replies)
                time.sleep(pick.uniform(0, 0.6))
        return seen


def drill(folder, seconds):
    # Small caches, so that they are full early and any later growth is a leak.
    with Server(folder, table_cache_bytes="16MiB", model_cache_bytes="8MiB") as server:
        load, deadline, samples = Load(server), time.monotonic() + seconds, []
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(load.client, seed, deadline) for seed in range(CLIENTS)]
            for _ in range(100):
                time.sleep(seconds / 100)
                samples.append(server.memory() / 2**20)
        seen = sum((client.result() for client in clients), Counter())
    assert {code for status, code in seen if status >= 500} <= {"overloaded"}, seen
    return dict(seen), [round(statistics.mean(samples[start : start + 10])) for start in range(0, 100, 10)]


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        replies, memory = drill(folder, float(sys.argv[1]) if sys.argv[1:] else 600)
    print("replies:", replies, "\nMiB in each tenth of the run:", memory)
    assert memory[-1] < 1.05 * max(memory[4:7]), "memory is still growing"
