"""The shim loaded into a Python process, whose calls come through ctypes as an extension module's would."""

import sys

import pytest
from children import run_python

from faultcuda._intercept import native as native_shim
from faultcuda._intercept.native import library

PRELUDE = """
import ctypes, os, sys, threading
from pathlib import Path
from faultcuda._intercept import native as native_shim
from faultcuda._faults import parse_spec

native = native_shim.attach("gpu", None)
cuda = ctypes.CDLL("libcuda.so.1")

def arm(spec):
    return native.arm(parse_spec(spec).faults[0])

def make(function, *arguments):
    handle = ctypes.c_size_t()
    return -function(ctypes.byref(handle), *arguments) or handle.value

def malloc(size=8):
    return make(cuda.cuMemAlloc_v2, ctypes.c_size_t(size))

def free(handle):
    return cuda.cuMemFree_v2(ctypes.c_size_t(handle))
"""


@pytest.fixture
def session(python):
    return lambda script: python(PRELUDE, script)


def test_a_call_shows_the_python_lines_that_led_to_it_and_at_selects_them(session):
    session("""
        class Größe:
            def grow(self):
                return malloc(), sys._getframe().f_lineno

        tally = arm("malloc=oom,at=script:Größe.grow")
        assert malloc() > 0
        status, line = Größe().grow()
        (firing,) = native.observe().fired
        assert (status, tally.matches, firing.call.thread) == (-2, 1, "MainThread")
        assert [frame.function for frame in firing.call.stack] == ["make", "malloc", "Größe.grow", "<module>"]
        assert firing.call.stack[2][:2] == (__file__, line)
        arm(f"malloc=unknown,at=script.py:{line}")
        assert malloc() > 0 and Größe().grow()[0] == -999
    """)


def test_a_stack_id_is_the_same_in_each_process_and_once_python_has_warmed_up(session):
    script = """
        for _ in range(200):
            free(malloc())
        print([(each.call.stack_id, each.count) for each in native.observe().reached])
    """
    first = session(script)
    assert first == session(script)
    assert first.count("200)") == 2


def test_a_constructor_has_the_same_frames_once_python_has_specialized_its_call(session):
    session("""
        class Owner:
            def __init__(self):
                self.memory = malloc()

        def construct():
            return Owner()

        for _ in range(200):
            construct()
        (stack,) = {each.stack for each in native.survivors()}
        assert [frame.function for frame in stack] == ["make", "malloc", "Owner.__init__", "construct", "<module>"]
    """)


def test_code_that_takes_the_place_of_freed_code_is_a_new_site(session):
    session("""
        for number in range(20):
            exec(compile("malloc()", f"<example {number}>", "exec"))
        assert [each.stack[2].path for each in native.survivors()] == [f"<example {number}>" for number in range(20)]
    """)


def test_each_run_has_its_own_survivors_and_its_own_faults(session):
    session("""
        old = malloc(1)
        native.begin(False)
        tally = arm("malloc=oom,nth=2,times=always")
        assert malloc(2) > 0 and malloc(3) == -2 and free(old) == 0
        native.disarm(tally)
        assert malloc(4) > 0
        run = native.observe()
        assert run == native.observe()
        assert ([each.size for each in native.survivors()], run.retired, len(run.fired)) == ([2, 4], [old], 1)
        native.begin(False)
        assert native.observe() == type(run)()
    """)


def test_a_quiet_call_is_not_counted_but_the_ledger_follows_it(session):
    session("""
        tally = arm("malloc=oom,nth=3")
        free(first := malloc())

        @native.quietly
        def work():
            native.quietly(int)()
            assert malloc() == first and native.holds("memory", first, uncounted=True) and tally.next_match() == 2
            other = threading.Thread(target=malloc)
            other.start(), other.join()

        work()
        assert free(first) == 0 and not native.holds("memory", first)
        run = native.observe()
        assert (len(run.fired), native.survivors(), run.bad_releases, tally.matches) == (1, [], [], 3)
    """)


def test_what_a_lasting_fixture_does_is_not_the_test_s(session):
    session("""
        arm("malloc=oom")
        native.lasting(True)
        assert malloc() > 0
        native.lasting(False)
        run = native.observe()
        assert (run.reached, native.survivors(), malloc()) == ([], [], -2)
    """)


def test_the_shims_share_a_budget_that_counts_from_arming(session):
    session("""
        earlier = malloc(500)
        tally = arm("memory_limit=1000")
        assert tally.charge(600) == 600 and malloc(500) == -2
        free(earlier)
        assert malloc(400) > 0 and tally.charge(-600) == 400
    """)


def test_settling_undoes_what_faults_left(session):
    session("""
        memory, retried, stream = malloc(), malloc(), make(cuda.cuStreamCreate, 0)
        cuda.cuStreamBeginCapture_v2(stream, 0)
        tally = arm("destroy=illegal_address")
        assert (free(memory), free(retried), native.errors.sticky, cuda.fake_live()) == (700, 700, 700, 3)
        native.disarm(tally)
        native.errors.sticky = 0
        assert free(retried) == 0
        native.errors.pending = 719
        run = native.observe()
        assert [each.handle for each in (*native.survivors(), *run.open_captures)] == [stream, stream]
        native.settle()
        assert (cuda.cuCtxSynchronize(), cuda.cuStreamQuery(stream), cuda.fake_live()) == (0, 0, 1)
        assert (free(memory), native.observe().bad_releases, native.observe().open_captures) == (0, [], [])
        assert free(memory) == 1 and native.observe().bad_releases
    """)


def test_thread_selects_by_python_s_name(session):
    session("""
        statuses, go = {}, threading.Event()

        def work():
            go.wait()
            statuses[threading.current_thread().name] = min(malloc(), 0)

        threads = [threading.Thread(target=work, name=name) for name in ("early", "late", "other")]
        threads[0].start()
        tallies = arm("malloc=oom,thread=early"), arm("malloc=unknown,thread=late")
        threads[1].start(), threads[2].start(), go.set()
        for thread in threads:
            thread.join()
        assert statuses == {"early": -2, "late": -999, "other": 0}
        list(map(native.disarm, tallies))
        assert threading.getprofile() is None
    """)


def test_an_exit_fault_waits_for_the_exit(session):
    session("""
        arm("exit=unloading")
        assert malloc() > 0
        native.exiting()
        assert malloc() == -4
    """)


@pytest.mark.parametrize("folder", ["None", "Path(__file__).parent"])
def test_a_forked_child_has_a_private_copy(session, folder):
    session(f"""
        native_shim.attach("gpu", {folder})
        memory, tally = malloc(), arm("malloc=oom")
        if not os.fork():
            os._exit((malloc(), free(memory), free(memory)) != (-2, 0, 1))
        assert os.wait()[1] == 0
        run = native.observe()
        assert (tally.matches, len(native.survivors()), run.fired, run.bad_releases) == (0, 1, [], [])
    """)


def test_a_parent_reads_the_trace_of_a_process_that_died(session, tmp_path):
    session("""
        malloc()
        native_shim.attach("gpu", Path(__file__).parent)
        native.begin(False)
        arm("malloc=oom,nth=2")
        malloc(), malloc()
        os._exit(0)
    """)
    run = native_shim.read(tmp_path)
    assert ([each.call.site.function for each in run.fired], run.survivors) == (["make"], [])


@pytest.mark.parametrize(("ending", "survivors"), [("pass", 1), ("sys.exit(0)", 1), ("os._exit(0)", 0)])
def test_a_python_command_shares_the_faults_that_it_was_started_with(command, tmp_path, ending, survivors):
    script = f'print(arm("malloc=oom,nth=2").next_match(), malloc(), malloc() > 0 and 1, flush=True); {ending}'
    (tmp_path / "script.py").write_text(PRELUDE + script)
    outcome = command([sys.executable, tmp_path / "script.py"], "malloc=oom,nth=2")
    assert (outcome.statuses, len(outcome.run.survivors)) == ([1, -2, 1], survivors)


def test_cuda_loaded_first_is_a_problem_with_a_cure(python):
    printed = python("""
        import ctypes
        from faultcuda._intercept import native as native_shim
        assert native_shim.problem() is None
        ctypes.CDLL("libcuda.so.1")
        print(native_shim.attach("gpu", None), native_shim.problem())
    """)
    assert printed.startswith("None CUDA was loaded before faultcuda")
    assert "faultcuda run" in printed


def test_a_missing_driver_is_a_problem_with_a_cure(tmp_path):
    (tmp_path / "libcuda.so.1").write_text("not a library")
    script = "from faultcuda._intercept import native; print(native.attach('gpu', None), native.problem())"
    done = run_python(tmp_path, "gpu", "-c", script, LD_LIBRARY_PATH=str(tmp_path))
    assert done.clean_stdout().startswith("None there is no NVIDIA driver")


def test_an_install_without_a_compiler_is_a_problem_with_a_cure(fake, monkeypatch, tmp_path):
    monkeypatch.setattr(library, "STAND_IN", tmp_path / "standin.so")
    assert "Install gcc" in native_shim.problem()
    assert (native_shim.attach("gpu", None), native_shim.environment(tmp_path, [], "gpu", False)) == (None, {})


def test_a_compiler_s_own_start_of_the_driver_is_no_call_of_the_program_s(session, cc, tmp_path):
    source = "int cuInit(unsigned); int compile(void) { return 100 + cuInit(0); }"
    for name in "libnvrtc.so.13", "libother.so":
        cc("-shared", "-fPIC", "-o", name, source=source)
    session(f"""
        arm("init=oom")
        assert [ctypes.CDLL("{tmp_path}/" + name).compile() for name in ("libnvrtc.so.13", "libother.so")] == [100, 102]
    """)
