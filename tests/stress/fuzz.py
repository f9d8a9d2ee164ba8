"""Fuzzes the readers of tests/fuzz/ with libFuzzer, under ASan and UBSan."""

import argparse
import re
import struct
import subprocess
import sys

import msgpack

from builds import Build
from harness import ROOT

FIXTURE = ROOT / "tests" / "fixtures" / "format-1"
CHECKPOINT = FIXTURE / "checkpoints" / "step-3"
SEPARATOR = b"\n--\n"
FLAGS = "-g1 -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all"
# No reader uses OpenMP, and installing clang's would remove any other version of it.
CLANG = [
    "-DCMAKE_CXX_COMPILER=clang++-19",
    "-DOpenMP_CXX_FLAGS=-fopenmp-simd",
    "-DOpenMP_CXX_LIB_NAMES=m",
    "-DOpenMP_m_LIBRARY=m",
]


def in_headers(pattern):
    headers = (path for path in sorted(ROOT.glob("[a-z]*/*.h")))
    return [found for path in headers for found in re.findall(pattern, path.read_text())]


def messages():
    """Seeds, and the words that inputs are made of."""
    completions = {"lengths": [1, 1], "truncated": 1}
    group = {"completions": completions, "rewards": [1.0, None]}
    bodies = [[{}], [{"completions": completions}, 8, 8, 16], [{"group": group}, 4, 8, 8, 16]]
    bodies.append([{"messages": [["grant", {"server": "a"}], ["ask_leases", {}]]}])
    seeds = []
    for kind in in_headers(r'kType = "(\w+)"'):
        header = {"protocol": 1, "type": kind, "sender": {"name": "a"}, "ticket": {"number": 1}}
        for body, *arrays in bodies:
            seeds.append([msgpack.packb(header), msgpack.packb(body), *map(bytes, arrays)])
    names = set(re.findall(r"\w+", " ".join(in_headers(r"WIRE_FIELDS\(([^)]*)\)"))))
    values = [b"", b"\x81", b"\x91\x81", b"\x01"]
    return seeds, [msgpack.packb(name) + value for name in sorted(names) for value in values]


def safetensors():
    header = b'{"a":{"dtype":"BF16","shape":[2,2],"data_offsets":[0,8]}}'
    seeds = [[header, bytes(8)], [struct.pack("<q", len(header)) + header + bytes(8)]]
    return [*seeds, [(CHECKPOINT / "model.safetensors").read_bytes()]], [b"F32", b"F16", *NUMBERS]


def checkpoint():
    files = [CHECKPOINT / "checkpoint.json", FIXTURE / "state.json", FIXTURE / "ledger.jsonl"]
    parts = [path.read_bytes() for path in [*files, CHECKPOINT / "checksums.txt"]]
    return [parts, parts[:3]], [b"null", b"[]", b"{}", *NUMBERS]


NUMBERS = [str(number).encode() for number in (-1, 2**31, 2**32, 2**60, 2**63 - 1, 2**63, 1e99)]
TARGETS = {target.__name__: target for target in (messages, safetensors, checkpoint)}


def fuzz(build, name, seconds):
    """The corpus and any input that fails stay in the build's folder."""
    corpus = build.folder / f"corpus-{name}"
    corpus.mkdir(exist_ok=True)
    seeds, words = TARGETS[name]()
    for number, parts in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(SEPARATOR.join(parts))
    escaped = ("".join(f"\\x{byte:02x}" for byte in word) for word in [SEPARATOR, *words])
    dictionary = corpus.with_suffix(".dict")
    dictionary.write_text("".join(f'"{word}"\n' for word in escaped))

    options = [f"-max_total_time={seconds}", f"-dict={dictionary}", "-timeout=10"]
    command = [build.bin / f"fuzz-{name}", *options, corpus]
    result = subprocess.run(command, cwd=build.folder, capture_output=True, errors="replace")
    lines = result.stderr.splitlines()
    report = [line for line in lines if "DONE" in line or line.startswith("Done")]
    print(name, *(report if result.returncode == 0 else lines[-50:]), sep="\n    ", flush=True)
    return result.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=600, help="for each")
    options = parser.parse_args()
    build = Build(ROOT / "build-fuzz", *CLANG, f"-DCMAKE_CXX_FLAGS={FLAGS}")
    build.make(*(f"fuzz-{name}" for name in options.names))
    results = [fuzz(build, name, options.seconds) for name in options.names]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
