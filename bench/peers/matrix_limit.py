"""Prints the FLOP/s of several 2048-cube products in PyTorch, as a JSON list."""

import json
import sys
import time

import torch

SIZE = 2048


def main() -> None:
    matrix = torch.randn(SIZE, SIZE).to(getattr(torch, sys.argv[1]))
    rates = []
    for _ in range(23):
        start = time.perf_counter()
        matrix.mm(matrix)
        rates.append(2 * SIZE**3 / (time.perf_counter() - start))
    print(json.dumps(rates[3:]))


if __name__ == "__main__":
    main()
