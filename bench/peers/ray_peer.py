"""Prints how many calls a Ray actor answers in each second, as a JSON list: IN_FLIGHT SECONDS"""

import json
import sys
import time
from collections import deque
from typing import Any

import ray


class Counter:
    count = 0

    def next(self) -> int:
        self.count += 1
        return self.count


def main() -> None:
    in_flight, seconds = map(int, sys.argv[1:])
    ray.init(address="local", include_dashboard=False, _node_ip_address="127.0.0.1")
    actor: Any = ray.remote(enable_task_events=False)(Counter).remote()
    calls = deque(actor.next.remote() for _ in range(in_flight))
    answered = ray.get(calls[0])
    rates = []
    for _ in range(seconds):
        start, before = time.perf_counter(), answered
        while (taken := time.perf_counter() - start) < 1:
            oldest = [calls.popleft() for _ in range(in_flight // 8)]  # Faster than one by one.
            answered = ray.get(oldest)[-1]
            calls.extend(actor.next.remote() for _ in oldest)
        rates.append((answered - before) / taken)
    ray.shutdown()
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
