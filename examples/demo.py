"""`make demo`: four real bugs caught, their fixes passing, and a sweep of a test that knows nothing of faultcuda."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

STEPS = [
    ("Four bugs, each caught by a marked test", "founding_bugs -k before", 1),
    ("The same tests, after the fixes", "founding_bugs -k after", 0),
    ("A sweep fails each CUDA call of an unmodified test, and finds a leak", "--faultcuda-sweep sweep", 1),
]

for title, arguments, expected in STEPS:
    print(f"\n# {title}\n$ cd examples; pytest -p faultcuda {arguments}\n", flush=True)
    command = [sys.executable, "-m", "pytest", "-p", "faultcuda", "-q", "--tb=no", "-rN", *shlex.split(arguments)]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    status = subprocess.run(command, cwd=Path(__file__).parent, env=environment).returncode
    if status != expected:
        sys.exit(f"pytest exited with {status}, and should have with {expected}.")
print("\nAs expected: each bug was caught, and each fix passed.")
