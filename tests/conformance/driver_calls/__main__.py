"""Prints which driver calls the native shim shows for each of the runtime's. It needs a GPU and nvcc.

python tests/conformance/driver_calls static > tests/conformance/driver_calls.json
"""

import ctypes
import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from faultcuda._intercept import native as native_shim

native = native_shim.attach("gpu", None)
native.begin(whole_stacks=True)
seen = defaultdict(set)


@ctypes.CFUNCTYPE(None, ctypes.c_char_p)
def called(name):
    seen[name.decode()].update(each.call.function for each in native.observe().reached)
    native.begin(whole_stacks=True)


with TemporaryDirectory() as folder:
    options = "-std=c++20", "-w", "-shared", "-Xcompiler=-fPIC", "-cudart", sys.argv[1]
    nvcc = os.environ.get("CUDACXX", "nvcc")
    subprocess.run([nvcc, *options, Path(__file__).with_name("calls.cu"), "-o", f"{folder}/calls.so"], check=True)
    ctypes.CDLL(f"{folder}/calls.so").call_all(called)
rows = (f" {json.dumps(name)}: {json.dumps(sorted(calls))}" for name, calls in seen.items() if name)
print("{\n" + ",\n".join(rows) + "\n}")
