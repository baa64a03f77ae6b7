"""After a sweep, every file and descriptor is as plain pytest would have left it."""

import os
import re
import sys
from textwrap import dedent

import pytest
from children import WITH_A_THREAD

from faultcuda._isolation import file_guard

FIXTURES = """
import sqlite3, tempfile

@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    (folder / "current").write_text("placeholder")
    (folder / "parts").mkdir()
    (folder / "parts" / "one").write_text("one")
    (folder / "weights").write_text("weights")
    os.truncate(folder / "weights", 80 << 20)
    return folder

@pytest.fixture(scope="session")
def samples():
    with open("samples") as file:
        yield file

@pytest.fixture(scope="session")
def table():
    with open("table", "w") as file:
        file.write("header\\n")
        yield file

@pytest.fixture(scope="session")
def spool():
    with tempfile.NamedTemporaryFile() as file:
        yield file

@pytest.fixture(scope="session")
def database():
    connection = sqlite3.connect("rows.db")
    connection.execute("create table if not exists rows (n)")
    yield connection
    open("rows", "w").write(str(connection.execute("select count(*) from rows").fetchone()))
    connection.close()
    os.remove("rows.db")
"""
TESTS = """
def test_a_link_takes_a_file_s_place(folder):
    use_cuda()
    (folder / "current").unlink()
    (folder / "current").symlink_to(os.path.abspath("precious"))

def test_a_large_file_is_moved_and_not_moved_back(folder):
    busy = (folder / "weights").rename(folder / "busy")
    use_cuda()
    print("saw", busy.rename(folder / "weights").stat().st_size)

def test_a_file_takes_a_folder_s_place(folder):
    shutil.rmtree(folder / "parts", ignore_errors=True)
    (folder / "parts").write_text("packed")
    use_cuda()

def test_an_open_file_is_read(samples):
    print("saw", samples.readline().strip())
    use_cuda()

def test_a_buffer_is_flushed(table):
    table.write("row\\n")
    table.flush()
    use_cuda()

def test_the_error_path_closes_a_temporary_file(spool):
    print("saw", os.path.exists(spool.name))
    try:
        use_cuda()
    except CudaError:
        spool.close()
        raise

def test_a_row_is_committed(database):
    database.execute("insert into rows values (1)")
    database.commit()
    use_cuda()

def test_the_project_s_own_files_change():
    with open("journal", "a") as file:
        file.write("ran\\n")
    try:
        use_cuda()
    except CudaError:
        shutil.rmtree("results", ignore_errors=True)
        os.chmod("precious", 0o400)
        os.makedirs("crash/dumps", exist_ok=True)
        raise
"""
ISOLATIONS = {
    "forks": "",
    "forks of a worker": """
        @pytest.fixture(scope="session", autouse=True)
        def service():
            threading.Thread(target=time.sleep, args=[300], daemon=True).start()
    """,
    "a worker": WITH_A_THREAD,
}


def populate(project):
    (project.root / "precious").write_text("the only copy")
    (project.root / "samples").write_text("first\nsecond\n")
    (project.root / "results").mkdir()
    (project.root / "results" / "yesterday").write_text("a night's work")
    return project


def tree(root):
    paths = (path for path in root.rglob("*") if path.suffix != ".py")
    return {str(each.relative_to(root)): (each.stat().st_mode, each.is_file() and each.read_text()) for each in paths}


@pytest.fixture(scope="module")
def plain(new_project):
    project = populate(new_project().write(conftest=FIXTURES, test_it=TESTS))
    return re.findall(r"saw \w+", project.pytest("-s").stdout), tree(project.root)


@pytest.mark.parametrize("isolation", ISOLATIONS)
def test_a_sweep_leaves_what_a_plain_run_does(plain, project, isolation, device):
    if device == "gpu" and isolation != "a worker":
        pytest.skip("a GPU's trials always run in a worker")
    conftest = f"{FIXTURES}import threading\n{dedent(ISOLATIONS[isolation])}"
    child = populate(project.write(conftest=conftest, test_it=TESTS)).sweep("-s", "--faultcuda-max-trials=1")
    assert [(test["outcome"], test["trials"]) for test in child.report["tests"]] == [("passed", 1)] * 8, child.stdout
    assert len(plain[0]) == 3
    assert (re.findall(r"saw \w+", child.stdout), tree(project.root)) == plain


def test_undoing_a_trial_undoes_nothing_of_another_xdist_worker(project):
    tests = """
        @pytest.mark.parametrize("number", range(6))
        def test_it(number):
            with open("journal", "a") as file:
                file.write(f"{number}\\n")
            time.sleep(0.02)
            use_cuda()
    """
    child = project.write(test_it=tests).sweep("-pxdist", "-n2")
    assert child.status == 0, child.stdout
    assert sorted((project.root / "journal").read_text().split()) == list("012345")


@pytest.mark.sim
def test_a_fixture_s_pipe_is_not_drained_by_trials(project):
    tests = """
        @pytest.fixture(scope="module")
        def jobs():
            reader, writer = os.pipe()
            os.write(writer, b"ab")
            os.set_blocking(reader, False)
            return reader

        def test_it(jobs):
            print("saw", os.read(jobs, 1))
            use_cuda()
    """
    child = project.write(test_it=tests).sweep("-s")
    test = child.test("test_it")
    assert (child.status, "saw b'a'" in child.stdout, test["trials"]) == (0, True, 3)
    assert "the fixture jobs holds a pipe" in test["notes"][0]


def test_a_command_s_files_end_up_as_one_run_leaves_them(project):
    app = """
        open("journal", "a").write("ran\\n")
        try:
            use_cuda()
        except CudaError:
            shutil.rmtree("results")
            raise
    """
    child = populate(project.write(app=app)).faultcuda("sweep", "--", sys.executable, "app.py")
    assert (child.status, child.report["tests"][0]["trials"] >= 3) == (0, True), child.stderr
    assert ((project.root / "journal").read_text(), os.listdir(project.root / "results")) == ("ran\n", ["yesterday"])


def test_what_another_program_makes_in_a_trial_s_temporary_folder_gets_no_note(project):
    tests = """
        import tempfile

        def test_it():
            with tempfile.TemporaryDirectory() as folder:
                os.system(f"touch {folder}/made")
            use_cuda()
    """
    child = project.write(test_it=tests).sweep()
    assert (child.status, child.report["tests"][0]["notes"]) == (0, []), child.stdout


def test_a_test_may_leave_a_working_folder_that_is_gone(project):
    tests = """
        def test_first(tmp_path):
            use_cuda()
            os.chdir(tmp_path)
            tmp_path.rmdir()

        def test_second(): use_cuda()
    """
    child = project.write(test_it=tests).sweep("--faultcuda-only=status.py")
    assert (child.status, [test["trials"] for test in child.report["tests"]]) == (0, [3, 3]), child.stdout


def test_a_killed_trial_that_is_just_vanishing_is_no_other_writer(tmp_path, monkeypatch):
    (table := tmp_path / "table").write_text("header\n")
    unreaped = [os.getpid() + 1]
    monkeypatch.setattr(file_guard, "writers", lambda path: [unreaped.pop()])
    guard = file_guard.FileGuard(tmp_path / "own")
    with guard.undoing([str(table)], own=unreaped.copy):
        table.write_text("header\nrow\n")
    assert (table.read_text(), guard.notes) == ("header\n", [])


@pytest.mark.sim
def test_no_trial_leaves_a_file_of_coverage_s_if_that_saves_at_every_exit(project):
    (project.root / ".coveragerc").write_text("[run]\npatch = _exit, fork\n")
    child = project.write(test_it="def test_it(): use_cuda(), use_cuda()").sweep("-p", "pytest_cov", "--cov=.")
    assert (child.status, [each.name for each in project.root.glob(".coverage.*")]) == (0, []), child.stdout
    assert "Warning" not in child.stdout + child.stderr
