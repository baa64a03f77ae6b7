"""Calls NVIDIA's libraries, and writes down what they answer: python tests/conformance/library_probes FILE [PATTERN]

On a GPU that makes `libraries.json`. Under `faultcuda run --device sim` it gives the simulator's answers.
"""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).parents[2] / "support"))

from dense import dense_probes
from scripts import SCRIPTS

from cuda.bindings import runtime  # isort: skip

PROBES = dense_probes() | SCRIPTS


def run_here(path, names):
    """Stop after a probe that leaves the device unusable."""
    with open(path, "a") as answers:
        for name in names:
            print(json.dumps([name, PROBES[name]()]), file=answers, flush=True)
            if int(runtime.cudaDeviceSynchronize()[0]):
                os._exit(0)


def run_in_children(names):
    answers = {}
    while left := [name for name in names if name not in answers]:
        with TemporaryDirectory() as folder:
            (path := Path(folder, "answers")).touch()
            command = [sys.executable, Path(__file__).parent, path, "--child"]
            done = subprocess.run(command, input=json.dumps(left), text=True, capture_output=True, timeout=300)
            found = dict(map(json.loads, path.read_text().splitlines()))
        answers |= found
        if done.returncode and left[len(found) :]:
            answers[left[len(found)]] = {"crashed": done.returncode if done.returncode < 0 else done.stderr[-600:]}
    return answers


def main(path, pattern=""):
    if pattern == "--child":
        return run_here(path, json.load(sys.stdin))
    names, width = [name for name in PROBES if re.search(pattern, name)], min(8, len(os.sched_getaffinity(0)))
    size = -(-len(names) // width)
    with ThreadPoolExecutor(width) as pool:
        parts = pool.map(run_in_children, (names[start : start + size] for start in range(0, len(names), size)))
        answers = {name: answer for part in parts for name, answer in part.items()}
    lines = (f"{json.dumps(name)}:{json.dumps(answers[name], separators=',:')}" for name in names)
    Path(path).write_text("{\n" + ",\n".join(lines) + "\n}\n")


main(*sys.argv[1:])
