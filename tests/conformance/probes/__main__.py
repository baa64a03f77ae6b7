"""Asks CUDA how it behaves, with each probe in a process of its own, and writes the answers as JSON.

python tests/conformance/probes gpu tests/conformance/recording.json     # record, on a real GPU
python tests/conformance/probes sim answers.json [PROBE ...]
"""

import json
import os
import signal
import sys
import traceback
from importlib import import_module
from tempfile import TemporaryFile

import harness

TOPICS = "situations basics memory copies pools streams capture graphs kernels devices"
SECONDS = 20


def simulate():
    import faultcuda._sim.ptx
    from faultcuda._sim import remembering, stand_in

    for module in harness.cu, harness.rt:
        for name, bare in list(vars(module).items()):
            if name.startswith("cu") and callable(bare) and not isinstance(bare, type):
                setattr(module, name, stand_in(name, bare))
    harness.nvrtc.nvrtcGetCUBIN = remembering(harness.nvrtc.nvrtcGetCUBIN)
    return faultcuda._sim


def start(name):
    harness.log = TemporaryFile("w+", buffering=1)  # noqa: SIM115
    if pid := os.fork():
        return pid, harness.log
    signal.alarm(SECONDS)
    try:
        harness.PROBES[name]()
        harness.note("end", 0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def observe(names, at_once):
    waiting, running, seen = list(names), {}, {}
    while waiting or running:
        if waiting and len(running) < at_once:
            pid, log = start(waiting[0])
            running[pid] = waiting.pop(0), log
            continue
        name, log = running.pop(os.wait()[0])
        with log:
            log.seek(0)
            seen[name] = [json.loads(line) for line in log]
    return {name: seen[name] for name in names}


def main(device, path, *names):
    if device == "sim":
        simulate()
    for topic in TOPICS.split():
        import_module(f"probe_{topic}")
    for architecture in "compute_75", "sm_75", "sm_90":
        harness.image(architecture)  # once, before the forks
    seen = observe(names or harness.PROBES, 1 if device == "sim" else 12)
    probes = (f' "{name}": [\n  ' + ",\n  ".join(map(json.dumps, rows)) + "\n ]" for name, rows in seen.items())
    with open(path, "w") as out:
        out.write("{\n" + ",\n".join(probes) + "\n}\n")


main(*sys.argv[1:])
