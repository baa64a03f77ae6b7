"""What PyTorch costs on the simulator: a warm operator, and a trial of a small training step.

The peers are the same operator on the CPU, and a pytest process that runs the test once.
"""

import json
import os
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

OPERATOR = """
import json, timeit, torch
def cost(device):
    values = torch.ones(64, device=device)
    return min(timeit.repeat(lambda: values + values, number=200, repeat=10)) / 200
print(json.dumps([cost("cuda"), cost("cpu")]))
"""
TEST = """
import torch

def test_step():
    model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.ReLU(), torch.nn.Linear(8, 2)).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loss = model(torch.ones(4, 4, device="cuda")).square().sum()
    loss.backward()
    optimizer.step()
    assert loss.item() >= 0
"""
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "faultcuda"]


def timed(folder, device, *options):
    began = time.perf_counter()
    subprocess.run([*PYTEST, f"--faultcuda-device={device}", *options], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began


def main():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Compiling would pad the pytest process.
    command = [sys.executable, "-m", "faultcuda", "run", "--device=sim", "--", sys.executable, "-c", OPERATOR]
    simulated, plain = json.loads(subprocess.run(command, check=True, capture_output=True).stdout.splitlines()[0])
    print(f"a warm operator: {simulated * 1e3:.2f} ms, on the CPU {plain * 1e3:.4f} ms: {simulated / plain:.0f} times")
    with TemporaryDirectory() as folder:
        Path(folder, "test_step.py").write_text(TEST)
        process = min(timed(folder, "sim") for _ in range(2))
        sweep = timed(folder, "sim", "--faultcuda-sweep", "--faultcuda-report=report.json")
        trials = json.loads(Path(folder, "report.json").read_text())["tests"][0]["trials"]
    trial = (sweep - process) / trials
    print(f"a trial of {trials}: {trial:.3f} s, a pytest process {process:.1f} s: {process / trial:.0f} times faster")


if __name__ == "__main__":
    main() if find_spec("torch") else print("PyTorch is not installed: run `make test-frameworks` first.")
