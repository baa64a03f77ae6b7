"""What PyTorch costs on the simulator: a warm operator, and a trial of a small training step.

The peers are the same operator on the CPU, and a pytest process that runs the test once.
"""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from common import count_trials, run_pytest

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


def main():
    command = [sys.executable, "-m", "faultcuda", "run", "--device=sim", "--", sys.executable, "-c", OPERATOR]
    simulated, plain = json.loads(subprocess.run(command, check=True, capture_output=True).stdout.splitlines()[0])
    print(f"a warm operator: {simulated * 1e3:.2f} ms, on the CPU {plain * 1e3:.4f} ms: {simulated / plain:.0f} times")
    with TemporaryDirectory() as folder:
        Path(folder, "test_step.py").write_text(TEST)
        process = min(run_pytest(folder, "--faultcuda-device=sim").seconds for _ in range(2))
        sweep, _, report = run_pytest(folder, "--faultcuda-device=sim", "--faultcuda-sweep")
    trials = count_trials(report)
    trial = (sweep - process) / trials
    print(f"a trial of {trials}: {trial:.3f} s, a pytest process {process:.1f} s: {process / trial:.0f} times faster")


if __name__ == "__main__":
    main() if find_spec("torch") else print("PyTorch is not installed: run `make test-frameworks` first.")
