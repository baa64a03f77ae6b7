"""C++ programs under `faultcuda run` and `faultcuda sweep`. On a GPU the same findings are expected."""

from operator import contains
from pathlib import Path

import pytest
from children import errors, replay

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


def located(done):
    """Each error finding's kind, with the text of the lines where the call failed and where the cause lies."""
    return sorted((each["kind"], source(each["site"]), source(each["cause"][0]["site"])) for each in errors(done))


def source(site):
    path, _, line = site.rpartition(":")
    return Path(path).read_text().splitlines()[int(line) - 1]


def has(done, *expected):
    """Whether the errors are just these, each given by a part of each of the three texts."""
    found = located(done)
    return len(found) == len(expected) and all(any(all(map(contains, f, parts)) for f in found) for parts in expected)


# A GPU gives these too. Where an earlier error is pending, late_destructor's guard skips the release.
FOUNDING_BUGS = {
    "late_destructor": [
        ("crash", "cudaStreamDestroy", "throw"),
        ("leak", "cudaMemsetAsync", "cudaStreamCreate"),
    ],
    "unchecked_launch": [("swallowed", "iota<<<", "iota<<<")],
    "leaky_gather": [
        ("leak", "&on_indices", "&on_source"),
        ("leak", "&on_stride", "&on_indices"),
        ("leak", "&out", "&on_stride"),
        ("leak", "", "&out"),
    ],
}


def example(toolkit, name, *flags):
    return toolkit.build("".join([name, *flags]), "-g", *flags, EXAMPLES / "cpp" / f"{name}.cu")


@pytest.mark.parametrize("name", FOUNDING_BUGS)
def test_a_founding_bug_is_found(name, toolkit, cli, tmp_path, device):
    done = cli("sweep", example(toolkit, name))
    assert done.status == 1
    assert has(done, *FOUNDING_BUGS[name]), done.stderr
    finding = done.report["findings"][0]
    again = replay(tmp_path, device, finding)
    assert (again.status, finding["message"] in again.stderr) == (1, True)


@pytest.mark.parametrize("name", FOUNDING_BUGS)
def test_its_fixed_form_is_clean(name, toolkit, cli):
    done = cli("sweep", example(toolkit, name, "-DFIXED"), options=["--fail-under=100"])
    assert (done.status, errors(done)) == (0, []), done.stderr
    assert done.report["tests"][0]["trials"] > 5


@pytest.mark.parametrize(("flags", "status"), [((), 134), (("-DFIXED",), 0)])
def test_owners_that_die_as_the_runtime_unloads(flags, status, toolkit, cli):
    done = cli("run", example(toolkit, "late_destructor", *flags), options=["--inject=exit=unloading"])
    assert (done.status, done.report["tests"][0]["fired"] > 0) == (status, True), done.stderr


def test_thrust_gives_the_right_answer_and_can_be_swept(toolkit, cli):
    program = toolkit.build("thrust", "-arch=sm_90", "thrust.cu")
    values = sorted(i * 2654435761 % 2**32 % 1000003 for i in range(100_000))
    expected = [sum(values), values[0], values[-1], sum(i * value for i, value in enumerate(values))]
    assert list(map(int, cli("run", program, "100000").stdout.split())) == expected
    done = cli("sweep", program, "100000", options=["--max-trials=8"])
    result = done.test("100000")
    assert (result["trials"], result["notes"]) == (8, [])
    assert errors(result) == []
    # device_vector's destructor throws when cudaFree fails, which is Thrust's own affair.
    done = cli("run", program, "10", options=["--inject=destroy=unloading"])
    [crash] = done.report["findings"]
    assert (crash["kind"], crash["severity"], "free failed" in done.stderr) == ("crash", "warning", True)
    assert crash["owner"].startswith(("nvidia-cuda-cccl", "thrust"))


@pytest.mark.parametrize(("line", "severity"), [(15, "warning"), (11, "error")])
def test_an_error_that_is_lost_around_thrust_belongs_to_whoever_lost_it(toolkit, cli, line, severity):
    program = toolkit.build("thrust_minimum", "-g", "-arch=sm_90", "thrust_minimum.cu")
    done = cli("sweep", program, "drop", options=[f"--inject=launch=no_kernel_image,at=thrust_minimum.cu:{line}"])
    assert [(each["kind"], each["severity"]) for each in done.report["findings"]] == [("swallowed", severity)]


def test_a_library_of_several_units_is_loaded_and_loaded_again(scenarios, library, cli):
    done = cli("run", scenarios, "plugin", PLUGIN=str(library))
    assert [line for line in done.stdout.splitlines() if line.startswith("result")] == ["result = 109", "result = 116"]


def test_a_sanitized_program_with_per_thread_default_streams(toolkit, cli):
    flags = "-Xcompiler=-fsanitize=address", "--default-stream=per-thread", "-DFIXED"
    done = cli("run", example(toolkit, "leaky_gather", *flags), on="sim")
    assert (done.status, done.stdout) == (0, "14\n10\n12\n"), done.stderr


def test_a_double_free_on_another_thread(scenarios, cli):
    done = cli(
        "run", scenarios, "worker_frees_twice_on_failure", options=["--inject=launch=no_kernel_image,kernel=put*"]
    )
    assert has(done, ("invalid-release", "put<<<", "// again")), done.stderr


def test_an_injected_failure_leaves_a_null_as_a_real_one_does(scenarios, cli):
    done = cli("run", scenarios, "free_whatever_malloc_left", options=["--inject=malloc=oom"])
    assert (done.status, done.report["findings"]) == (2, [])


def test_registered_memory_shows_work_that_ran_between_calls(scenarios, cli):
    assert cli("run", scenarios, "registered_memory_behind_a_host_function").stdout == "values[0] = 7\nvalues[1] = 8\n"


def test_a_capture_may_end_with_no_output(scenarios, cli):
    done = cli("run", scenarios, "capture_into_a_graph_that_it_has")
    assert (done.stdout, done.report["findings"]) == ("cudaStreamEndCapture(stream, nullptr) = 0\n", [])


def test_a_kernel_has_its_name_when_its_launch_is_the_first_call(scenarios, cli):
    done = cli("run", scenarios, "start_with_a_launch", options=["--inject=launch=no_kernel_image,kernel=put"])
    assert done.stdout == "cudaGetLastError() = 209\n"


@pytest.mark.parametrize("scenario", ["exit_while_another_thread_starts", "exit_while_another_thread_works"])
def test_what_other_threads_do_as_one_exits_is_no_failure_to_recover(scenario, scenarios, cli):
    done = cli("sweep", scenarios, scenario, options=["--inject=malloc=oom"], on="sim")
    assert (done.test(scenario)["trials"] > 0, errors(done)) == (True, []), done.stderr


def test_a_hang_shows_where(scenarios, cli):
    done = cli("sweep", scenarios, "hang_on_failure", options=["--timeout=1", "--inject=malloc=oom"])
    (finding,) = done.report["findings"]
    assert (finding["kind"], "hang_on_failure" in finding["details"]) == ("hang", True)


def test_the_runtime_remembers_that_it_could_not_start(scenarios, cli):
    done = cli("run", scenarios, "start_twice", options=["--inject=init=no_device"])
    assert done.stdout == "cudaMalloc(&pointer, 8) = 100\n" * 2


def test_threads_that_race_start_the_runtime_once(scenarios, cli):
    done = cli("run", scenarios, "start_on_many_threads", on="sim")
    assert (done.status, done.report["tests"][0]["calls"]) == (0, 8 + 1)


def test_the_host_cannot_touch_device_memory(scenarios, cli):
    assert cli("run", scenarios, "touch_device_memory").status == 139


def test_a_kernels_fault_is_explained_on_the_programs_stderr(scenarios, cli):
    done = cli("run", "sh", "-c", f"{scenarios} stray_kernel 2> errors; cat errors", on="sim")
    assert "cudaDeviceSynchronize() = 700" in done.stdout
    assert "0 bytes past the end of a block of 4 bytes" in done.stdout


def test_the_hardware_is_as_asked_and_may_be_too_old_for_the_program(scenarios, cli):
    options = ["--sim-devices=2", "--sim-capability=7.0", "--sim-memory=1GiB"]
    done = cli("run", scenarios, "hardware", options=options, on="sim")
    assert done.stdout == f"2 7.0 {2**30}\ncudaGetLastError() = 209\n"


def test_the_runtime_refuses_a_launch_in_another_devices_stream(scenarios, cli):
    done = cli("run", scenarios, "launch_on_another_device", options=["--sim-devices=2"], on="sim")
    refused, accepted = ["cudaGetLastError() = 400", "first(p) = 0"], ["cudaGetLastError() = 0", "first(p) = 7"]
    assert done.stdout.splitlines()[:4] == refused + accepted
