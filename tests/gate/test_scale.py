"""Shards, xdist, jobs, a budget and `changed=`, on a small project with two bugs."""

import json
import os
import pty
import re
import shutil
import subprocess
import sys

import pytest
from children import (
    WITH_A_THREAD,
    environment,
    git,
    run_faultcuda,
    run_pytest,
    write_modules,
)

LIBRARY = """\
from cuda.bindings.runtime import cudaFree, cudaMalloc, cudaMemset
from faultcuda.raii import check


def clear(size):
    buffer = check(cudaMalloc(size))
    check(cudaMemset(buffer, 0, size))
    cudaFree(buffer)


def pair(size):
    first = check(cudaMalloc(size))
    second = check(cudaMalloc(size))
    cudaFree(first), cudaFree(second)


def sound(size):
    cudaFree(check(cudaMalloc(size)))
"""
TESTS = """\
import pytest
import lib


@pytest.mark.parametrize("name", ["clear", "pair", "sound"])
@pytest.mark.parametrize("size", [8, 16])
def test_it(name, size):
    getattr(lib, name)(size)
"""
SWEEP = "--faultcuda-sweep"
pytestmark = [pytest.mark.sim, pytest.mark.slow]


def make_project(folder):
    return write_modules(folder, lib=LIBRARY, test_lib=TESTS)


def without_xdist(report):
    """A replay command names the plugins that its run was given."""
    for finding in report["findings"]:
        finding["replay"] = finding["replay"].replace("-p xdist ", "")
    return report


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path / "project")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return run_pytest(make_project(tmp_path_factory.mktemp("whole")), "sim", SWEEP).report


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """Each was made in a checkout of its own, which is gone."""
    folder = tmp_path_factory.mktemp("shards")
    for index in range(1, 5):
        checkout = make_project(folder / f"checkout{index}")
        report = run_pytest(checkout, "sim", SWEEP, f"--faultcuda-shard={index}/4", "--faultcuda-fail-under=99").report
        assert not any("fail-under" in each for each in report["failures"])
        (folder / f"{index}.json").write_text(json.dumps(report))
        shutil.rmtree(checkout)
    return [folder / f"{index}.json" for index in range(1, 5)]


def sweep_shards(project, count, *options):
    children = [run_pytest(project, "sim", SWEEP, f"--faultcuda-shard={i + 1}/{count}", *options) for i in range(count)]
    for index, child in enumerate(children):
        (project / f"{index}.json").write_text(json.dumps(child.report))
    return children, run_faultcuda(project, "sim", "merge", *(f"{index}.json" for index in range(count)))


def test_four_shards_merge_into_the_report_of_one_run(shards, whole, tmp_path):
    merged = run_faultcuda(tmp_path, "sim", "merge", *reversed(shards))
    assert (merged.status, len(whole["findings"])) == (1, 4)
    assert merged.report["failures"].pop().endswith("is below fail-under=99.")
    assert merged.report == whole


def test_the_shards_write_and_share_one_baseline(shards, project):
    baseline = "--baseline=known.json", "--fail-under=1"
    assert run_faultcuda(project, "sim", "merge", *baseline, "--write-baseline", *shards).status == 0
    assert run_faultcuda(project, "sim", "merge", *baseline, *shards).status == 0
    child = run_pytest(project, "sim", SWEEP, "--faultcuda-baseline=known.json", "-k", "8")
    assert (child.status, len(child.report["suppressed"])) == (0, 2)


def test_a_quick_sweep_in_shards_shares_as_one_run_does(project):
    _, merged = sweep_shards(project, 2, "--faultcuda-depth=quick")
    assert merged.report == run_pytest(project, "sim", SWEEP, "--faultcuda-depth=quick").report


def test_a_shard_may_be_empty_and_a_test_that_fails_by_itself_fails_the_merge(project):
    (project / "test_lib.py").write_text("import lib\ndef test_a(): lib.sound(8)\ndef test_b(): assert False")
    children, merged = sweep_shards(project, 3)
    assert [child.status for child in children] == [0, 1, 0]
    assert (merged.status, "test_lib.py::test_b failed without any finding" in merged.stderr) == (1, True)


@pytest.mark.parametrize(
    ("ending", "options"),
    [
        ("pytest.exit('enough', returncode=0)", []),
        ("assert False", ["-x"]),
        ("os._exit(0)", ["-p", "xdist", "-n1", "--max-worker-restart=0"]),
    ],
)
def test_a_shard_that_stops_early_fails_the_merge(project, ending, options):
    tests = {"a": "lib.sound(8)", "b": ending, "c": "lib.sound(8)", "d": "lib.pair(8)"}
    lines = (f"def test_{name}(): {body}" for name, body in tests.items())
    (project / "test_lib.py").write_text("\n".join(["import os, pytest, lib", *lines]))
    _, merged = sweep_shards(project, 2, *options)
    assert (merged.status, merged.report["failures"][-1]) == (1, "Shard 2/2 did not finish. Run it again.")


def test_the_accept_of_merge_replaces_that_of_the_shards(project):
    _, merged = sweep_shards(project, 1, "--faultcuda-accept=leak", "-k", "pair")
    assert (merged.status, len(merged.report["suppressed"])) == (0, 2)
    assert run_faultcuda(project, "sim", "merge", "--accept=crash", "0.json").status == 1


def test_only_one_of_the_shards_has_a_budget(shards, project):
    options = "--faultcuda-shard=4/4", "--faultcuda-fail-under=99", "--faultcuda-budget=0.001"
    (project / "4.json").write_text(json.dumps(run_pytest(project, "sim", SWEEP, *options).report))
    assert "budget=0.001 left at least" in run_faultcuda(project, "sim", "merge", *shards[:3], "4.json").stderr


def test_a_replay_runs_its_test_although_the_settings_have_a_shard(project):
    (project / "pytest.ini").write_text("[pytest]\naddopts = --faultcuda-shard=2/2")
    replay = SWEEP, "--faultcuda-inject=malloc=oom,nth=2", "test_lib.py::test_it[8-pair]"
    assert [each["kind"] for each in run_pytest(project, "sim", *replay).report["findings"]] == ["leak"]


def altered(path, target, change):
    document = json.loads(path.read_text())
    change(document)
    target.write_text(json.dumps(document))
    return target


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: it["shard"]["record"]["options"].update(shard="1/4"), "Shard 1/4 is repeated: it is in"),
        (lambda it: it["shard"]["record"]["options"].update(shard="4/5"), "the number of shards is 5, and not 4"),
        (lambda it: it["shard"]["record"]["options"].update(depth="full"), "depth is full, and not sites"),
        (lambda it: it["shard"]["record"].update(digest="0"), "it is a share of other tests"),
        (lambda it: (texts := it["shard"]["record"]["sources"]).update(dict.fromkeys(texts, "")), "different versions"),
        (lambda it: it["shard"].update(faultcuda="9"), "is from faultcuda 9"),
        (lambda it: it["shard"]["record"].pop("results"), "is not a whole JSON report"),
        (lambda it: it.pop("shard"), "is not the report of a shard"),
    ],
)
def test_a_shard_that_does_not_belong_is_named(shards, tmp_path, change, message):
    done = run_faultcuda(tmp_path, "sim", "merge", *shards[:3], altered(shards[3], tmp_path / "odd.json", change))
    assert (done.status, done.report, message in done.stderr, "odd.json" in done.stderr) == (2, None, True, True)


def test_a_missing_shard_is_named(shards, tmp_path):
    assert "Shard 2/4 is missing" in run_faultcuda(tmp_path, "sim", "merge", shards[0], *shards[2:]).stderr
    assert "Cannot read 5.json: No such file" in run_faultcuda(tmp_path, "sim", "merge", *shards, "5.json").stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--faultcuda-shard=0/4"], "expected I/N with I from 1 to N"),
        (["--faultcuda-shard=1/2", "--faultcuda-baseline=b", "--faultcuda-write-baseline"], "to `faultcuda merge`"),
        (["--faultcuda-changed=HEAD"], "Run it in a Git checkout"),
    ],
)
def test_bad_options(project, options, message):
    child = run_pytest(project, "sim", SWEEP, *options)
    assert (child.status, message in child.stderr) == (4, True), child.stderr


@pytest.mark.parametrize(
    "options", [["--faultcuda-jobs=3"], ["--faultcuda-budget=600"], ["-p", "xdist", "-n2"]], ids=str
)
def test_the_report_does_not_depend_on_how_the_work_is_spread(project, whole, options):
    assert without_xdist(run_pytest(project, "sim", SWEEP, *options).report) == whole


def test_a_remote_worker_shares_no_folder_with_its_controller(project, whole, tmp_path):
    remote, baseline = make_project(tmp_path / "remote"), "--faultcuda-baseline=only-here/known.json"
    (project / "only-here").mkdir()
    start = (
        "from execnet.gateway_base import get_execmodel; from execnet.script import socketserver as server\n"
        "server.debug, server.execmodel = None, get_execmodel('main_thread_only')\n"
        "listener = server.bind_and_listen('127.0.0.1:0', server.execmodel)\n"
        "print(listener.getsockname()[1], flush=True); server.startserver(listener)"
    )

    def sweep(*options):
        variables = environment("sim", TMPDIR=str(remote))
        with subprocess.Popen(
            [sys.executable, "-c", start], cwd=remote, env=variables, stdout=subprocess.PIPE
        ) as server:
            try:
                address = f"--tx=socket=127.0.0.1:{int(server.stdout.readline())}//chdir={remote}"
                return run_pytest(project, "sim", "-p", "xdist", "--dist=load", address, SWEEP, *options)
            finally:
                server.kill()

    child = sweep()
    assert child.report, child.stdout + child.stderr
    assert without_xdist(child.report) == whole, child.stdout
    run_pytest(project, "sim", SWEEP, baseline, "--faultcuda-write-baseline", "-k", "8")
    child = sweep(baseline, "-k", "16")
    assert (child.status, len(child.report["suppressed"])) == (0, 2), child.stdout


@pytest.mark.parametrize("conftest", ["", WITH_A_THREAD], ids=["forks", "workers"])
def test_jobs_run_side_by_side_unless_the_test_writes_a_file(project, tmp_path, conftest):
    script = """
import os, time, lib
def note(text):
    os.system(f"echo {text} >> $LOG")
def test_it():
    note("begin"), time.sleep(0.1), note("end")
    if os.environ["WRITES"]:
        open("made", "w").close()
    lib.sound(8)
"""
    (project / "test_lib.py").write_text(conftest + script)
    for writes in "", "yes":
        log = tmp_path / f"log{writes}"
        assert run_pytest(project, "sim", SWEEP, "--faultcuda-jobs=2", LOG=str(log), WRITES=writes).status == 0
        assert ("begin\nbegin" in log.read_text()) == (not writes)


CLOCK = """
import faultcuda._sweep.budget, faultcuda._sweep.sweeper, faultcuda._sweep.trials as trials

class Clock:
    \"""Each trial takes a second, and nothing else takes any time.\"""
    now = 0
    def monotonic():
        return Clock.now

def confirm(*arguments, usual=trials.Trials._confirm, **keywords):
    Clock.now += 1
    return usual(*arguments, **keywords)

trials.Trials._confirm = confirm
faultcuda._sweep.budget.time = faultcuda._sweep.sweeper.time = Clock
"""


@pytest.mark.parametrize(("seconds", "untouched"), [(9, 0), (4, 4)])
def test_a_budget_goes_to_new_sites_first_and_says_what_it_left(project, whole, seconds, untouched):
    (project / "clock.py").write_text(CLOCK)
    options = f"--faultcuda-budget={seconds}", "--faultcuda-accept=leak", "--faultcuda-fail-under=60"
    child = run_pytest(project, "sim", "-p", "clock", SWEEP, *options)
    coverage, tests = child.report["coverage"], child.report["tests"]
    assert (sum(each["trials"] for each in tests), coverage["total"]) == (seconds, whole["coverage"]["total"])
    assert re.search(
        rf"budget={seconds} left at least \d+ trials of \d tests. {untouched} sites had no trial", child.stdout
    )
    assert ({each["outcome"] for each in tests}, "below fail-under" in child.report["failures"][0]) == (
        {"passed"},
        True,
    )


def test_a_budget_that_allows_no_trial_fails_the_gate(project):
    child = run_pytest(project, "sim", SWEEP, "--faultcuda-budget=0.001")
    assert (child.status, "6 passed" in child.stdout) == (1, True)
    assert child.report["failures"] == [
        "Nothing could be swept: budget=0.001 ran out before any trial. Give it more seconds."
    ]


def test_a_budget_is_not_spent_on_tests_without_cuda(project, tmp_path):
    tests = "import os, lib\ndef test_a(): os.system('echo ran >> $LOG')\ndef test_b(): lib.pair(8)"
    (project / "test_lib.py").write_text(tests)
    child = run_pytest(project, "sim", SWEEP, "--faultcuda-budget=600", LOG=str(tmp_path / "log"))
    assert (len(child.report["findings"]), (tmp_path / "log").read_text().count("ran")) == (1, 2)


@pytest.fixture
def checkout(project):
    (project / ".gitignore").write_text("__pycache__\ninstalled\n")
    for arguments in ["init", "-b", "main"], ["add", "."], ["commit", "-m", "start"], ["checkout", "-b", "topic"]:
        git(project, *arguments)
    return project


def swept_lines(child):
    return {int(site["site"].rpartition(":")[2]) for site in child.report["coverage"]["sites"]}


@pytest.mark.parametrize(
    ("old", "new", "lines", "status"),
    [
        ("(buffer, 0, size)", "(buffer, 1, size)", {6, 7, 8}, 1),
        ("    cudaFree(first), cudaFree(second)\n", "", {12, 13}, 0),
        ("def sound(size):", "@(lambda it: it)\ndef sound(size):", {19}, 0),
        ("import check\n", "import check  # A comment.\n", set(), 0),
        ("\n", "\r\n", set(), 0),
    ],
)
def test_changed_sweeps_the_functions_that_differ(checkout, old, new, lines, status):
    (checkout / "lib.py").write_text(LIBRARY.replace(old, new))
    accepted = ["--faultcuda-accept=leak"] if lines == {12, 13} else ["--faultcuda-fail-under=100"]
    child = run_pytest(checkout, "sim", SWEEP, "--faultcuda-changed=main", "-k", "8", *accepted)
    assert (swept_lines(child), child.status) == (lines, status), child.stdout
    assert ("No call passes through code that has changed since main" in child.stdout) == (not lines)


def test_changed_counts_a_decorator_that_is_gone(checkout):
    (checkout / "lib.py").write_text(LIBRARY.replace("def sound", "@(lambda it: it)\ndef sound"))
    git(checkout, "commit", "-am", "decorate")
    (checkout / "lib.py").write_text(LIBRARY)
    assert swept_lines(run_pytest(checkout, "sim", SWEEP, "--faultcuda-changed=HEAD", "-k", "8")) == {18}


@pytest.mark.parametrize(
    ("old", "new", "options"), [("old", "new", ["--faultcuda-fail-under=100"]), ("(1)", "(2)", [])]
)
def test_changed_passes_where_only_an_import_calls_cuda(checkout, old, new, options):
    library = f"{LIBRARY}\n\ndef name():\n    return 'old'\n\n\nKEPT = cudaMalloc(1)\n"
    (checkout / "lib.py").write_text(library)
    git(checkout, "commit", "-am", "allocate at import")
    (checkout / "lib.py").write_text(library.replace(old, new))
    child = run_pytest(checkout, "sim", SWEEP, "--faultcuda-changed=HEAD", "-k", "8", *options)
    assert (child.status, swept_lines(child)) == (0, set() if options else {25}), child.stdout


def test_changed_looks_into_a_submodule(checkout):
    (inner := checkout / "inner").mkdir()
    (checkout / "lib.py").rename(inner / "lib.py")
    for folder in inner, checkout:
        for arguments in ["init"], ["add", "."], ["commit", "-m", "move"]:
            git(folder, *arguments)

    def sweep():
        return run_pytest(checkout, "sim", SWEEP, "--faultcuda-changed=HEAD", "-k", "pair", PYTHONPATH="inner")

    assert sweep().status == 0
    (inner / "lib.py").write_text(LIBRARY.replace("first", "one"))
    git(inner, "commit", "-am", "rename")
    assert sweep().status == 1


def test_changed_leaves_out_what_the_base_gained_and_keeps_the_baseline(checkout):
    baseline = "--faultcuda-baseline=known.json", "--faultcuda-write-baseline", "-k", "8"
    git(checkout, "checkout", "main")
    (checkout / "lib.py").write_text(LIBRARY.replace("(buffer, 0", "(buffer, 1"))
    git(checkout, "commit", "-am", "on main")
    git(checkout, "checkout", "topic")
    run_pytest(checkout, "sim", SWEEP, *baseline)
    before = (checkout / "known.json").read_text()
    (checkout / "test_new.py").write_text("import lib\ndef test_8(): lib.sound(8)")
    child = run_pytest(checkout, "sim", SWEEP, "--faultcuda-changed=main", *baseline)
    assert (swept_lines(child), (checkout / "known.json").read_text()) == ({18}, before)


def test_changed_knows_an_installed_copy_and_refuses_an_unknown_reference(checkout):
    (checkout / "source").mkdir()
    (checkout / "lib.py").rename(checkout / "source" / "lib.py")
    shutil.copytree(checkout / "source", checkout / "installed")
    child = run_pytest(checkout, "sim", SWEEP, "--faultcuda-changed=HEAD", "-k", "sound", PYTHONPATH="installed")
    assert swept_lines(child) == {18}
    assert "fetch-depth: 0" in run_pytest(checkout, "sim", SWEEP, "--faultcuda-changed=--nothing").stderr


def test_a_terminal_gets_a_bar_which_is_then_cleared(project):
    (project / "conftest.py").write_text("from faultcuda._sweep import progress\nprogress._SECONDS = 0")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "pytest", "-p", "faultcuda", SWEEP, "-k", "sound"]
    with subprocess.Popen(
        command, cwd=project, env=environment("sim", CI="", TERM="xterm", COLUMNS="200"), stdout=theirs
    ):
        os.close(theirs)
        text = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError, match="Input/output"):  # noqa: PT012
            while True:
                text += terminal.read(4096)
    bars = re.findall(r"\x1b7\r(.*?)\x1b\[K", text.decode())
    assert any(
        re.match(r"\[#{10,}\.*\] +\d+%, about \d+ s left: trial \d of \d for .* \(test 2 of 2\)", each) for each in bars
    )
    assert (bars[-1], b"faultcuda: trial" in text) == ("", False)


def test_a_long_sweep_does_not_pile_up_garbage(project):
    script = """
import gc, pytest, lib
@pytest.mark.parametrize("repeat", range(60))
def test_it(repeat):
    lib.sound(8)
def test_last():
    assert gc.get_count()[2] <= 50
"""
    (project / "test_lib.py").write_text(script)
    child = run_pytest(project, "sim", SWEEP, "--faultcuda-max-trials=1")
    assert "61 passed" in child.stdout
