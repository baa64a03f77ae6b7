"""A pool's leaks are counted in bytes, so garbage from before a run must not be freed during it."""

import pytest
from children import WITH_A_THREAD

POOL = """
import gc
from faultcuda.plugin import hookimpl

class Block:
    in_use = 0
    def __init__(self): Block.in_use += 8
    def __del__(self): Block.in_use -= 8

def in_an_old_cycle():
    cycle = [Block()]
    cycle.append(cycle)
    gc.collect()
    return cycle

KEPT = []

def leaks():
    KEPT.append(Block()), use_cuda(), KEPT.pop()

def cleans_up():
    block = Block()
    use_cuda()

@hookimpl
def faultcuda_empty_pools(): return {"the pool": Block.in_use}
"""
GARBAGE = {
    "an import": "in_an_old_cycle()",
    "an earlier test's fixture": """
class TestEarlier:
    @pytest.fixture(scope="class")
    @classmethod
    def model(cls): return in_an_old_cycle()
    def test_earlier(self, model): pass
""",
    "a failed test": """
def test_earlier():
    held = in_an_old_cycle()
    assert False
""",
    "a shared fixture": """
@pytest.fixture(scope="module", autouse=True)
def shared(): in_an_old_cycle()
""",
}
WITH_A_PIPE = """
@pytest.fixture(scope="session", autouse=True)
def pipe(): return os.pipe()
"""
RUNNERS = {"forks": "", "a worker": WITH_A_THREAD, "forks of a worker": WITH_A_PIPE}
KINDS = pytest.mark.parametrize(("work", "kinds"), [("leaks", {"leak"}), ("cleans_up", set())])


@pytest.mark.sim
@KINDS
@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("garbage", GARBAGE)
def test_in_a_sweep(project, garbage, runner, work, kinds):
    tests = f"from conftest import in_an_old_cycle, {work}\n{GARBAGE[garbage]}\ndef test_it(): {work}()"
    child = project.write(conftest=POOL + RUNNERS[runner], test_it=tests).sweep("--faultcuda-max-trials=1")
    assert (child.test("test_it")["trials"], child.kinds()["test_it.py::test_it"]) == (1, kinds), child.stdout


@KINDS
@pytest.mark.parametrize("garbage", ["an earlier test's fixture", "a failed test"])
def test_in_a_marked_test(project, garbage, work, kinds):
    tests = f"""
from conftest import in_an_old_cycle, {work}
from faultcuda import inject
{GARBAGE[garbage]}
@inject(malloc="oom")
def test_it():
    with pytest.raises(CudaError):
        {work}()
"""
    child = project.write(conftest=POOL, test_it=tests).pytest()
    assert child.kinds()["test_it.py::test_it"] == kinds, child.stdout
