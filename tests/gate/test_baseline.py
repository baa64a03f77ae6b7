import json
import os
import unicodedata
from dataclasses import replace
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_results import AWKWARD, CONTROLS, LIBRARY, Project
from seeds import seeded

from faultcuda._errors import UsageError
from faultcuda._gate.baseline import Entry, Sighting, read_baseline, write_baseline
from faultcuda._records import Frame, Line, Signature

READ = {"baseline": "known.json"}
WRITE = {**READ, "write_baseline": True}
OTHER = "test_a.py::test_y"


@pytest.fixture
def known(project):
    """A baseline with a leak in test_x and a crash in test_y."""
    results = project.result(project.finding()), project.result(project.finding("crash"), test=OTHER)
    assert project.close(*results, **WRITE).failures == []
    return project.root / "known.json"


def kinds(path):
    return [entry["kind"] for entry in json.loads(path.read_text())["known"]]


def test_known_findings_pass_and_new_ones_fail(project, known):
    result = project.result(project.finding(), project.finding(cause=3), project.finding("hang"), test="any test")
    assert project.gate(**READ).screen(result) == result.findings[1:]
    assert [finding.suppressed for finding in result.findings] == ["baseline", "", ""]


def test_a_test_that_shares_trials_disproves_only_what_it_gave_while_sharing(project):
    quick, sharing = {"depth": "quick"}, {"shares_with": "test_a.py::test_w", "trials": 0}
    results = project.result(project.finding()), project.result(project.finding("hang"), test=OTHER, **sharing)
    project.close(*results, **WRITE, **quick)
    gate = project.gate(**READ, **quick)
    assert [gate.must_recheck(result.id) for result in results] == [True, False]
    assert not project.gate(**READ).must_recheck(results[0].id)

    def stale(**fields):
        clean = project.result(test="test_a.py::test_w"), project.result(**fields), project.result(test=OTHER, **fields)
        return {each.kind for each in project.close(*clean, **READ, **quick).stale}

    assert (stale(**sharing), stale()) == ({"hang"}, {"hang", "leak"})


def test_it_survives_line_shifts_indentation_and_another_checkout(project, known):
    moved = Project(project.root.parent / "elsewhere", "import os\n\n" + LIBRARY.replace("    ", "\t"))
    report = moved.close(moved.result(moved.finding(cause=4, failed=5)), **READ)
    assert (report.failures, report.stale, len(report.suppressed)) == ([], [], 1)
    assert str(project.root) not in known.read_text()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            Frame("{root}/.venv/lib/python3.11/site-packages/a/b.py", 5, "f.<locals>.<listcomp>"),
            Frame("/usr/lib/python3/dist-packages/a/b.py", 9, "f"),
        ),
        (Frame("/a/x.cpython-311-x86_64-linux-gnu.so", 0, "f"), Frame("/b/x.cpython-313-x86_64-linux-gnu.so", 0, "f")),
        (Frame("/a/libx.so.1.2", 0, "X::~X()"), Frame("/b/libx.so.1.3", 0, "X::~X()")),
        (Frame("/build/1/x.cu", 10, "f"), Frame("/build/2/x.cu", 12, "f")),
        (Frame("{root}/build/../lib.py", 2, "f"), Frame("{root}/../link/lib.py", 2, "f")),
    ],
)
def test_it_survives_another_installation(project, old, new):
    (project.root.parent / "link").symlink_to(project.root)
    (project.root / "build").mkdir()
    first, second = (
        project.result(replace(project.finding(), cause=(frame._replace(path=frame.path.format(root=project.root)),)))
        for frame in (old, new)
    )
    project.close(first, **WRITE)
    assert project.gate(**READ).screen(second) == []


def test_a_finding_without_a_line_excuses_no_other_test(project):
    bare = replace(project.finding("crash"), cause=(), call=None)
    project.close(project.result(bare), **WRITE)
    assert not project.gate(**READ).screen(project.result(bare))
    assert project.gate(**READ).screen(project.result(bare, test=OTHER))


def test_the_file_does_not_depend_on_order(project, known):
    text = known.read_text()
    known.unlink()
    project.close(project.result(project.finding("crash"), test=OTHER), project.result(project.finding()), **WRITE)
    assert known.read_text() == text
    assert kinds(known) == ["crash", "leak"]


def test_accepted_findings_are_left_out(project):
    project.close(project.result(project.finding(suppressed="accepted: why")), **WRITE)
    assert kinds(project.root / "known.json") == []


def test_a_fixed_finding_is_stale_and_then_removed(project, known):
    report = project.close(project.result(), **READ)
    assert list(map(str, report.stale)) == ["leak in lib.py:add: first = check(cudaMalloc(n))"]
    assert (report.failures, kinds(known)) == ([], ["crash", "leak"])
    project.close(project.result(), **WRITE)
    assert kinds(known) == ["crash"]


def test_a_finding_that_moved_to_another_test_is_not_stale(project, known):
    assert project.close(project.result(), project.result(project.finding(), test="new"), **READ).stale == []


def test_a_finding_stays_while_a_test_that_had_it_was_not_run(project):
    project.close(project.result(project.finding()), project.result(project.finding(), test=OTHER), **WRITE)
    assert project.close(project.result(), **READ).stale == []
    assert len(project.close(project.result(), project.result(test=OTHER), **READ).stale) == 1


@pytest.mark.parametrize("text", ["def test_x(): ...\ndef test_y_renamed(): ...\n", None])
def test_the_finding_of_a_deleted_test_is_stale(project, known, text):
    project.write("test_a.py", text) if text else (project.root / "test_a.py").unlink()
    assert [each.kind for each in project.close(project.result(project.finding()), **READ).stale] == ["crash"]


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({}, {"interrupted": True}),
        ({}, {"only": ("other.py",)}),
        ({}, {"inject": ("launch=oom",)}),
        ({}, {"device": "gpu"}),
        ({"swept": False}, {}),
        ({"outcome": "skipped"}, {}),
        ({"outcome": "failed"}, {}),
        ({"trials": 0}, {}),
        ({"calls": 0, "attempts": []}, {}),
        ({"verdict": "cut"}, {}),
        ({"verdict": "unmodelled"}, {}),
    ],
    ids=str,
)
def test_a_partial_run_disproves_nothing(project, known, fields, options):
    fields, before = dict(fields), known.read_text()
    attempts = [project.attempt(2, "survived"), project.attempt(3, fields.pop("verdict", "survived"))]
    result = project.result(**{"attempts": attempts, **fields})
    assert project.close(result, **READ, **options).stale == []
    project.close(result, **WRITE, **options)
    assert known.read_text() == before


ENTRY = {"kind": "leak", "cause": [{"path": "a.py", "function": "f", "source": "g()"}], "seen": {}}


@pytest.mark.parametrize("options", [READ, WRITE], ids=["read", "write"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b'{"version": 1,\n "known": [', "line 2"),
        (b'{\n<<<<<<< HEAD\n"version": 1', "merge conflict"),
        (b"\x80\x81\x82\x83", "decode"),
        (b"[" * 100_000, "recursion"),
        ([], '"version" to be a whole number'),
        ({"version": True, "known": []}, '"version" to be a whole number'),
        ({"version": 0, "known": []}, "no version 0"),
        ({"version": 2}, "version 2, from a newer faultcuda"),
        ({"version": 1, "tests": [], "findings": []}, '"known" to be a list'),
        ({"version": 1, "known": [ENTRY, 7]}, "in entry 2"),
        ({"version": 1, "known": [{**ENTRY, "cause": []}]}, '"cause" is empty'),
        ({"version": 1, "known": [{**ENTRY, "cause": [{"path": 1}]}]}, '"path" to be text'),
        ({"version": 1, "known": [{**ENTRY, "seen": {"sim sweep": [[]]}}]}, "must list test ids"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_baseline_is_refused_and_kept(project, options, content, cause):
    content = content if isinstance(content, bytes) else json.dumps(content).encode()
    (project.root / "known.json").write_bytes(content)
    with pytest.raises(UsageError, match=f"known.json .*{cause}"):
        project.gate(**options)
    assert (project.root / "known.json").read_bytes() == content


def test_a_huge_baseline_is_refused(project, known):
    os.truncate(known, 65 << 20)
    with pytest.raises(UsageError, match="limit of 64 MiB"):
        project.gate(**READ)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (READ, "does not exist. Add write-baseline"),
        ({"write_baseline": True}, "add baseline=PATH"),
        ({"baseline": "."}, "Is a directory"),
        ({**WRITE, "baseline": "missing/known.json"}, "Cannot write the baseline .* no folder"),
        ({**WRITE, "report": ("./known.json",)}, "would overwrite the baseline"),
    ],
)
def test_bad_options(project, options, message):
    with pytest.raises(UsageError, match=message):
        project.gate(**options)


def test_a_baseline_damaged_during_the_run_is_kept(project, known):
    gate = project.gate(**WRITE)
    known.write_text("{")
    [failure] = gate.close([project.result()], False).failures
    assert "is damaged" in failure
    assert known.read_text() == "{"


def test_a_failed_write_leaves_the_old_file_and_no_other(project, known, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = known.read_text(), sorted(project.root.iterdir())
    monkeypatch.setattr(os, "fsync", full)
    [failure] = project.close(project.result(), **WRITE).failures
    assert "No space left" in failure
    assert (known.read_text(), sorted(project.root.iterdir())) == before


def test_writing_keeps_a_link_and_the_mode(project, known):
    target = known.rename("target.json")
    target.chmod(0o640)
    known.symlink_to(target)
    project.close(project.result(), **WRITE)
    assert (known.is_symlink(), target.stat().st_mode & 0o777, kinds(target)) == (True, 0o640, ["crash"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_baseline_saved_on_windows(project, known, encoding):
    known.write_text(known.read_text(), encoding=encoding, newline="\r\n")
    assert project.gate(**READ).screen(project.result(project.finding())) == []


texts = (st.text(max_size=5) | st.sampled_from([AWKWARD, CONTROLS])).map(partial(unicodedata.normalize, "NFC"))
signatures = st.builds(
    Signature, texts, st.lists(st.builds(Line, texts, texts, texts), min_size=1, max_size=2).map(tuple)
)


@seeded(max_examples=30)
@given(
    st.dictionaries(
        st.builds(Entry, signatures, st.booleans()), st.sets(st.builds(Sighting, texts, texts), max_size=3), max_size=3
    )
)
def test_any_text_survives_the_file(tmp_path_factory, baseline):
    path = tmp_path_factory.getbasetemp() / "any.json"
    write_baseline(path, baseline)
    assert read_baseline(path, required=True) == baseline
