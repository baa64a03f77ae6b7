"""A swept test ends as it does under plain pytest: never better, and no worse."""

import re

import pytest
from children import WITH_A_THREAD

pytestmark = pytest.mark.slow

TESTS = """
NAMES = set()

@pytest.fixture(scope="class")
def audit():
    yield
    raise RuntimeError("the books do not balance")

class TestTeardown:
    def test_passes_once_in_a_process(self, audit):
        assert "add" not in NAMES
        NAMES.add("add")
        use_cuda()

@pytest.fixture(scope="module", params=["first", "second"])
def engine(request):
    yield
    assert request.param != "first"

def test_teardown_of_the_previous_parameter(engine): use_cuda()

def test_fails_the_first_time():
    use_cuda()
    if not os.path.exists("golden"):
        open("golden", "w").close()
        pytest.fail("the golden file was missing")

def test_fails_the_first_time_by_another_program_s_file():
    use_cuda()
    assert os.system("mkdir seen") != 0

def test_passes_only_the_first_time():
    use_cuda()
    assert os.system("mkdir made") == 0

def test_subtest(request):
    use_cuda()
    if pytest.version_tuple < (9,):
        pytest.skip("subtests came with pytest 9")
    with request.getfixturevalue("subtests").test("arithmetic"):
        assert 1 + 1 == 3

def test_clean(): use_cuda()
"""


# A thread makes the simulator's trials run as a GPU's do: in a worker that keeps its state.


@pytest.fixture(scope="module", params=["", WITH_A_THREAD], ids=["forks", "worker"])
def runs(request, new_project, device):
    if request.param and device == "gpu":
        pytest.skip("a GPU's trials always run in a worker")
    tests = request.param + TESTS
    return [new_project().write(test_it=tests).pytest("-rpfE", *more) for more in ([], ["--faultcuda-sweep"])]


def test_each_test_ends_alike(runs):
    plain, swept = (sorted(re.findall(r"^(PASSED|FAILED|ERROR) (\S+)", each.stdout, re.MULTILINE)) for each in runs)
    assert {outcome for outcome, _ in plain} == {"PASSED", "FAILED", "ERROR"}
    # Plain pytest runs no body after an error in the set-up.
    assert [
        each for each in swept if each != ("PASSED", "test_it.py::test_teardown_of_the_previous_parameter[second]")
    ] == plain


def test_the_report_has_a_failed_subtest(runs):
    assert runs[1].test("test_subtest")["outcome"] == ("failed" if pytest.version_tuple >= (9,) else "skipped")


def test_a_test_that_trials_cannot_repeat_is_not_swept(runs):
    test = runs[1].test("test_passes_only_the_first_time")
    assert (test["outcome"], test["trials"], "passes only once" in test["notes"][-1]) == ("passed", 0, True)
