"""The shim preloaded into C++ programs."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from faultcuda import FaultcudaError
from faultcuda._faults import parse_spec
from faultcuda._intercept import native as native_shim


def counts(run):
    totals = {}
    for each in run.reached:
        totals[each.call.function] = totals.get(each.call.function, 0) + each.count
    return totals


@pytest.mark.parametrize(
    "name",
    [
        "allocations",
        "odd_arguments",
        "ways_in",
        "newer_and_older",
        "kernels",
        "captures",
        "late_owners",
        "unmaps_twice",
    ],
)
@pytest.mark.parametrize("specs", [(), ("any=oom,nth=1000",)], ids=["no rule", "a rule that is never due"])
def test_a_run_without_faults_is_as_it_is_without_the_shim(scenario, fake, name, specs):
    bare = subprocess.run([fake / "scenarios", name], capture_output=True, text=True, check=True)
    outcome = scenario(name, *specs)
    assert outcome.statuses == list(map(int, bare.stdout.split()))
    assert (outcome.code, outcome.stderr, outcome.run.fired, outcome.run.bad_releases) == (0, "", [], [])
    assert outcome.run.reached


@pytest.mark.parametrize(
    ("spec", "statuses"),
    [
        ("malloc=oom", [2, 0, 0, 0]),
        ("malloc=oom,nth=2,times=2", [0, 2, 2, 0]),
        ("malloc=oom,nth=3,times=always", [0, 0, 2, 2]),
        ("malloc=oom,min_size=300", [0, 0, 2, 0]),
        ("cuMemAlloc=999", [999, 0, 0, 0]),
        ("cudaMalloc=invalid_configuration", [1, 0, 0, 0]),
        ("cuMemAllocAsync=oom", [0, 0, 0, 0]),
        ("host_malloc=oom", [0, 0, 0, 0]),
        ("any=oom,nth=3", [0, 2, 0, 0]),
        ("malloc=oom,at=pool::grow,nth=2", [0, 2, 0, 0]),
        ("malloc=oom,at=allocations", [2, 0, 0, 0]),
        ("malloc=oom,at=scenarios", [2, 0, 0, 0]),
        ("malloc=oom,at=shrink", [0, 0, 0, 0]),
        ("malloc=oom,at=scenarios.cpp:{after}", [0, 0, 0, 2]),
        ("malloc=oom,at=scenarios.cpp:{loop},nth=2,times=always", [0, 2, 2, 0]),
        ("malloc=oom,at=scenarios.cpp:{loop},nth=2,times=onward", [0, 2, 2, 2]),
    ],
)
def test_a_spec_selects_calls(scenario, line_of, spec, statuses):
    outcome = scenario("allocations", spec.format(loop=line_of("in the loop"), after=line_of("after the loop")))
    assert outcome.statuses == statuses
    assert len(outcome.run.fired) == sum(map(bool, statuses))


def test_a_failed_allocation_stores_null_and_other_failures_store_nothing(scenario):
    assert scenario("outputs", "any=oom,times=always").statuses == [0, 7]


def test_every_way_to_a_function_is_hooked(scenario):
    assert scenario("ways_in", "malloc=oom,times=always").statuses == [2] * 5


def test_a_function_newer_than_the_catalog_is_hooked_where_it_is_looked_up(scenario):
    outcome = scenario("newer_and_older", "any=oom,times=always")
    assert outcome.statuses == [7, 8, 2, 0, 0]
    assert outcome.run.fired[0].call.function == "cuNewerThanTheCatalog"


def test_a_firing_names_the_call_and_its_lines(scenario, line_of):
    run = scenario("allocations", "malloc=oom,nth=2").run
    (firing,) = run.fired
    call = firing.call
    assert (firing.fault, call.function, call.family) == ("malloc=oom,nth=2", "cuMemAlloc", "malloc")
    assert (call.error, call.size, call.resource, call.thread) == ("oom", 200, "memory", "scenarios")
    assert [frame.function for frame in call.stack] == ["pool::grow(unsigned long)", "allocations()", "main"]
    assert [frame.line for frame in call.stack[:2]] == [line_of("in grow"), line_of("in the loop")]
    assert (Path(call.site.path).name, call.site.module) == ("scenarios.cpp", "scenarios")
    assert [(each.function, each.size, each.error) for each in run.timeline[:3]] == [
        ("cuMemAlloc", 100, ""),
        ("cuMemFree", 0, ""),
        ("cuMemAlloc", 200, "oom"),
    ]


@pytest.mark.parametrize(("strip", "function"), [("--strip-debug", "pool::grow(unsigned long)"), ("--strip-all", "0x")])
def test_without_debug_information_a_frame_names_its_binary(command, fake, tmp_path, strip, function):
    subprocess.run(["strip", strip, fake / "scenarios", "-o", tmp_path / "naïve program"], check=True)
    site = command([tmp_path / "naïve program", "allocations"], "malloc=oom").run.fired[0].call.site
    assert (site.path, site.line) == (str(tmp_path / "naïve program"), 0)
    assert site.function.startswith(function)


def test_a_stack_id_selects_the_same_calls_in_another_run(scenario):
    mallocs = [each for each in scenario("allocations").run.reached if each.call.family == "malloc"]
    assert [each.count for each in mallocs] == [3, 1]
    assert mallocs[0].released_from[0].function == "allocations()"
    assert scenario("allocations", f"malloc=oom,stack={mallocs[0].call.stack_id},nth=3").statuses == [0, 0, 2, 0]
    assert scenario("allocations", f"malloc=oom,stack={mallocs[1].call.stack_id}").statuses == [0, 0, 0, 2]


def test_stacks_are_taken_only_where_they_are_needed(scenario):
    assert [(each.call.stack, each.count) for each in scenario("twins").run.reached] == [((), 9)]
    reached = scenario("twins", whole_stacks=True).run.reached
    assert [(each.call.stack[1].function.partition("(")[0], each.count) for each in reached] == [
        ("right", 3),
        ("left", 6),
    ]


@pytest.mark.parametrize(
    ("kernel", "statuses"), [("gather*", [209, 0]), ("ops::gather<float>", [209, 0]), ("scatter", [0, 209])]
)
def test_kernel_matches_the_demangled_name_and_a_rejected_kernel_does_not_run(scenario, kernel, statuses):
    outcome = scenario("kernels", f"launch=no_kernel_image,kernel={kernel}")
    assert outcome.statuses == [*statuses, 0, 0, 0, 0, 1]
    assert outcome.run.fired[0].call.kernel == ("void ops::gather<float>(float*)" if statuses[0] else "scatter")


def test_a_sticky_error_from_a_launch_shows_at_the_next_synchronization_and_stays(scenario):
    assert scenario("kernels", "launch=illegal_address").statuses == [0, 0, 0, 700, 700, 0, 1]


def test_a_function_with_no_row_can_be_failed_by_name(scenario):
    assert scenario("kernels", "cuEventRecord=invalid_handle").statuses == [0, 0, 400, 0, 0, 0, 2]


def test_survivors_are_what_was_acquired_and_not_released(scenario):
    survivors = scenario("leaks").run.survivors
    assert [(each.resource, each.size) for each in survivors] == [("memory", 4096), ("array", 1600)]
    assert survivors[0].stack[1].function == "leaks()"


@pytest.mark.parametrize("name", ["allocations", "exits_early", "late_owners", "captures"])
def test_no_survivors(scenario, name):
    outcome = scenario(name)
    assert (outcome.code, outcome.run.survivors) == (3 if name == "exits_early" else 0, [])


def test_a_refused_release_is_no_survivor(scenario):
    run = scenario("allocations", "destroy=unloading").run
    assert (len(run.fired), run.survivors) == (4, [])


def test_a_reset_releases_all_but_the_runtime_s_teardown_hides_nothing_and_is_not_failed(scenario):
    outcome = scenario("resets", "destroy=unloading")
    assert (outcome.statuses, outcome.run.fired) == ([0, 0, 0], [])
    assert [each.size for each in outcome.run.survivors] == [2]


def test_a_second_release_is_reported_and_not_forwarded(scenario, line_of):
    outcome = scenario("bad_releases")
    assert outcome.statuses == [0, 0, 0, 0, 400, 2, 1, 0]
    twice, unknown = outcome.run.bad_releases
    assert (twice.call.site.line, twice.earlier.site.line) == (line_of("second destroy"), line_of("first destroy"))
    assert (unknown.call.handle, unknown.call.error, unknown.earlier) == (0x9999, "invalid_value", None)


def test_freeing_null_is_in_no_family(scenario, line_of):
    assert scenario("bad_releases", "destroy=unknown").run.fired[0].call.site.line == line_of("first free")


def test_an_address_that_came_back_by_a_way_with_no_hook_is_no_double_free(scenario):
    outcome = scenario("unhooked_allocation")
    assert (outcome.statuses, outcome.run.bad_releases) == ([0, 0], [])


def test_memory_limit_is_a_budget_that_the_memory_report_agrees_with(scenario):
    assert scenario("budget", "memory_limit=1000").statuses == [0, 2, 400, 1000, 0]


@pytest.mark.parametrize(
    ("spec", "statuses"),
    [
        ("launch=no_kernel_image", [0, 0, 209, 901, 901, 0]),
        ("launch=no_kernel_image,nth=2", [0, 0, 0, 209, 901, 0]),
        ("malloc=oom", [0, 2, 0, 0, 0, 0]),
        ("malloc=capture_unsupported", [0, 900, 901, 901, 901, 0]),
        ("capture=capture_invalidated,nth=2", [0, 0, 0, 0, 901, 0]),
    ],
)
def test_a_failure_has_a_real_one_s_effect_on_a_capture(scenario, spec, statuses):
    outcome = scenario("captures", spec)
    assert (outcome.statuses, outcome.run.open_captures, outcome.run.survivors) == (statuses, [], [])


def test_stream_zero_of_a_per_thread_entry_point_is_the_thread_s_own(scenario):
    outcome = scenario("per_thread_capture", "launch=no_kernel_image")
    assert outcome.statuses == [209, 2]
    assert [(each.function, each.handle) for each in outcome.run.open_captures] == [("cuStreamBeginCapture", 2)]


@pytest.mark.parametrize(("name", "statuses"), [("late_owners", [0, 4, 4, 4]), ("late_owners exit", [4, 4, 4])])
def test_exit_reaches_thread_locals_handlers_and_statics(scenario, name, statuses):
    assert scenario(name, "exit=unloading").statuses == statuses


def test_the_trace_survives_an_abort_and_names_the_fatal_call(scenario):
    outcome = scenario("throwing_destructor", "exit=unloading")
    assert (outcome.code, outcome.statuses, outcome.run.survivors) == (-signal.SIGABRT, [4, 4], [])
    fatal, harmless = (firing.call for firing in outcome.run.fired)
    assert (fatal.function, fatal.site.function) == ("cuStreamDestroy", "Stream::reset()")
    assert fatal.handle < harmless.handle
    assert "Stream::~Stream()" in [frame.function for frame in outcome.run.ending_stack]


def test_a_hung_command_shows_each_thread_s_stack(fake, tmp_path):
    variables = {**os.environ, **native_shim.environment(tmp_path, [], "gpu", False)}
    with subprocess.Popen([fake / "scenarios", "hangs"], env=variables, stdout=subprocess.PIPE) as process:
        process.stdout.read(1)
        run = native_shim.thread_stacks(tmp_path)
        process.kill()
    assert "Thread waiter" in run.ending_details
    assert "Thread scenarios" in run.ending_details
    assert "hangs()" in [frame.function for frame in run.ending_stack]


def test_nth_counts_over_all_threads(scenario):
    outcome = scenario("threads", "malloc=oom,nth=19001,times=always")
    assert (outcome.statuses, outcome.run.survivors, outcome.run.bad_releases) == ([1000, 0], [], [])
    assert counts(outcome.run) == {
        "cuMemAlloc": 20000,
        "cuMemFree": 19000,
        "cuEventRecord": 20000,
        "cuLaunchKernel": 20000,
    }


def test_thread_selects_by_name(scenario):
    outcome = scenario("threads", "malloc=oom,thread=c,times=always")
    assert (outcome.statuses, {firing.call.thread for firing in outcome.run.fired}) == ([5000, 0], {"c"})


def test_nth_counts_over_forks_and_execs_and_each_has_its_own_ledger(command, fake):
    outcome = command(["sh", "-c", f"{fake}/scenarios family; true"], "malloc=oom,nth=4")
    assert (outcome.statuses, outcome.run.bad_releases, outcome.run.survivors) == ([0, 0, 0, 2, 0, 0, 0], [], [])
    assert counts(outcome.run)["cuMemAlloc"] == 6


def test_memory_does_not_grow_with_the_calls(scenario):
    few, many = (scenario(f"millions {calls}") for calls in (300_000, 3_000_000))
    assert sum(counts(many.run).values()) == 3_000_000
    assert many.statuses[0] <= few.statuses[0] + 1


def test_a_program_that_never_calls_cuda_leaves_no_trace(scenario):
    assert scenario("nothing", "malloc=oom").run.reached == []


@pytest.mark.parametrize("room", [1000, 600_000], ids=["from the start", "part-way"])
def test_a_full_disk_is_a_message_and_the_program_runs_on(fake, tmp_path, room):
    variables = {**os.environ, **native_shim.environment(tmp_path, [], "gpu", False)}
    done = subprocess.run(
        [fake / "scenarios", "millions", "100000"],
        env=variables,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert (done.returncode, done.stderr.count("the trace cannot grow")) == (0, 1)
    with pytest.raises(FaultcudaError, match=r"is incomplete.*Free some space"):
        native_shim.read(tmp_path)


@pytest.mark.parametrize(("name", "faults", "message"), [("a b", 1, "no space or colon"), ("ab", 65, "at most 64")])
def test_what_cannot_be_set_up_is_refused_with_the_cure(fake, tmp_path, name, faults, message):
    (tmp_path / name).mkdir()
    with pytest.raises(FaultcudaError, match=message):
        native_shim.environment(tmp_path / name, parse_spec("malloc=oom").faults * faults, "gpu", False)
