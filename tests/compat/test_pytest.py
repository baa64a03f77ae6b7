"""These fail when pytest moves something private that faultcuda uses."""

import sys
import unittest

import pytest

from faultcuda._compat import pytest_internals
from faultcuda._compat.running_test import running_item

PRELUDE = "import os, pytest\nfrom faultcuda._compat.pytest_internals import *\n"


def test_the_running_item_is_found(request):
    assert running_item() is request.node


def test_faultcudas_own_modules_are_not_rewritten():
    [marked] = [finder._must_rewrite for finder in sys.meta_path if hasattr(finder, "_must_rewrite")]
    assert not marked & {"faultcuda", "faultcuda_kernels", "faultcuda_plugins"}


def test_the_phases_run_unlogged_and_wider_fixtures_are_kept_until_torn_down(pytester):
    pytester.makeconftest(
        PRELUDE
        + """
events = []

@pytest.fixture(scope="module")
def wide():
    yield
    events.append("torn down")

def pytest_runtestloop(session):
    first, second = session.items
    with without_tracebacks(first):
        reports = run_phases(first, second)
    assert [(each.outcome, each.longreprtext) for each in reports] == [("passed", ""), ("failed", ""), ("passed", "")]
    assert (events, session.testsfailed) == ([], 0)
    tear_down_to(session, None)
    assert events == ["torn down"]
    return True
"""
    )
    pytester.makepyfile("def test_first(wide): assert 0\ndef test_second(wide): pass")
    assert pytester.runpytest().ret == pytest.ExitCode.OK


@pytest.mark.parametrize(("condition", "expected"), [("1 == 1", True), ("1 == 2", False), ("no such thing", False)])
def test_an_expected_failure_is_recognised(pytester, condition, expected):
    item = pytester.getitem(f"import pytest\n@pytest.mark.xfail({condition!r})\ndef test_func(): pass")
    assert pytest_internals.is_expected_to_fail(item) is expected


@pytest.mark.parametrize(("condition", "expected"), [("1 == 1", True), ("1 == 2", False), ("no such thing", False)])
def test_a_skip_is_recognised(pytester, condition, expected):
    item = pytester.getitem(f"import pytest\n@pytest.mark.skipif({condition!r})\ndef test_func(): pass")
    assert pytest_internals.is_skipped(item) is expected


def test_fixture_definitions(request, tmp_path):
    definitions = pytest_internals.fixture_definitions(request.node)
    assert (definitions["tmp_path"].scope, definitions["tmp_path_factory"].scope) == ("function", "session")


class TestInAClass:
    def test_the_instance(self, request):
        assert pytest_internals.instance_of(request.node) is self


class TestAUnittestCase(unittest.TestCase):
    @pytest.fixture(autouse=True)
    def _watch(self, request):
        self.events = []
        assert pytest_internals.before_unittest_body(request.node, lambda: self.events.append("between"))

    def setUp(self):
        self.events.append("setUp")

    def test_something_runs_between_set_up_and_the_body(self):
        assert self.events == ["setUp", "between"]


def test_a_detached_exception_keeps_no_frames():
    with pytest.raises(KeyError) as raised:
        raise KeyError("key") from OSError("cause")
    pytest_internals.detach(raised)
    assert (raised.tb, raised.value.__traceback__) == (None, None)
    assert (raised.value.args, raised.value.__cause__.args) == (("key",), ("cause",))


def test_the_temporary_folders_can_be_moved(request, tmp_path, tmp_path_factory):
    base = pytest_internals.base_temporary_folder(request.config)
    assert base == tmp_path.parent
    pytest_internals.move_temporary_folders(request.config, tmp_path)
    try:
        assert tmp_path_factory.mktemp("moved").parent == tmp_path
    finally:
        pytest_internals.move_temporary_folders(request.config, base)


def test_capturing_stops_and_its_files_stay_open(pytester):
    pytester.makepyfile(
        PRELUDE
        + """
def test_it(request):
    files = {os.fstat(each).st_ino for each in stop_capturing(request.config)}
    assert files == {os.fstat(1).st_ino, os.fstat(2).st_ino}
    assert not request.config.pluginmanager.get_plugin("capturemanager").is_globally_capturing()
    os._exit(42)
"""
    )
    assert pytester.runpytest_subprocess().ret == 42


def test_options_and_settings(pytester):
    pytester.makeconftest("def pytest_addoption(parser): parser.addoption('--fast', dest='quick')")
    pytester.makeini("[pytest]\nunheard_of = a b")
    config = pytester.parseconfig()
    assert pytest_internals.ungrouped_options(config)["--fast"] == "quick"
    assert pytest_internals.unknown_settings(config) == ["unheard_of"]
    assert pytest_internals.raw_setting(config, "unheard_of") == "a b"
