import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from made_results import AWKWARD, CONTROLS, LIBRARY, Project

from faultcuda._gate import Gate
from faultcuda._judging import load_plugins
from faultcuda._options import Options
from faultcuda.plugin import Frame, hookimpl


def sarif_results(project, *results, **options):
    [run] = json.loads(project.render("r.sarif", *results, **options))["runs"]
    assert {rule["id"] for rule in run["tool"]["driver"]["rules"]} == {each["ruleId"] for each in run["results"]}
    return run["results"]


def where(location):
    physical = location["physicalLocation"]
    return physical["artifactLocation"]["uri"], physical["region"]["startLine"]


def test_json_has_the_fixed_fields(project):
    accepted = project.finding("hang", suppressed="accepted: slow")
    report = json.loads(project.render("r.json", project.result(project.finding(), accepted)))
    [test], [finding], [suppressed] = report["tests"], report["findings"], report["suppressed"]
    assert (report["version"], report["device"], report["passed"]) == (1, "sim", False)
    assert test.items() >= {"id": "test_a.py::test_x", "outcome": "passed", "trials": 3}.items()
    expected = {"kind": "leak", "severity": "error", "test": test["id"], "site": "lib.py:3"}
    assert finding.items() >= expected.items()
    assert (finding["message"], finding["replay"]) == ("4 KiB was never freed", "pytest -p faultcuda test_a.py")
    assert (suppressed["kind"], suppressed["reason"]) == ("hang", "accepted: slow")
    site = {"function": "cudaMalloc", "site": "lib.py:2", "verdict": "survived", "faults": {"oom": "survived"}}
    assert (report["coverage"]["percent"], report["coverage"]["sites"]) == (100, [site])


def test_the_site_falls_back_on_the_cause(project):
    report = json.loads(project.render("r.json", project.result(project.finding(call=None))))
    assert report["findings"][0]["site"] == "lib.py:2"


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("report", '{\n  "version": 1'),
        ("r.txt", '{\n  "version": 1'),
        ("R.HTML", "<!DOCTYPE html>"),
        ("r.xml", "<?xml"),
        ("r.Sarif", '{\n  "$schema"'),
        ("r.sarif.json", '{\n  "$schema"'),
    ],
)
def test_the_suffix_picks_the_format_and_order_does_not_matter(project, name, start):
    results = [project.result(project.finding(cause=line), test=f"t{line}") for line in (2, 3, 4)]
    text = project.render(name, *results)
    assert text.startswith(start)
    assert project.render(name, *reversed(results)) == text
    assert project.render(name).startswith(start)


def test_a_plugin_adds_a_format(project):
    class Csv:
        @hookimpl
        def faultcuda_render(self, report, path):
            return ",".join(finding.kind for finding in report.findings) if path.suffix == ".csv" else None

    hooks = load_plugins()
    hooks.register(Csv())
    Gate(Options(report=("r.csv",)), project.root, "sim", hooks).close([project.result(project.finding())], False)
    assert (project.root / "r.csv").read_text() == "leak"


def test_users_text_stays_text(project):
    text, shown = AWKWARD + CONTROLS, AWKWARD + r"\x1b[31m\x00\r\x07\u202e\udc80"
    result = project.result(project.finding(message=text), test=text)
    [finding] = json.loads(project.render("r.json", result))["findings"]
    assert (finding["test"], finding["message"]) == (text, text)
    case = ElementTree.fromstring(project.render("r.xml", result)).find(".//testcase")
    assert (case.get("name"), case[0].get("message")) == (shown, f"leak: {shown}")
    [alert] = sarif_results(project, result)
    assert alert["message"]["text"].startswith(shown.replace("{0}", "{{0}}").replace("[x]", r"\[x\]"))


@pytest.mark.parametrize(
    ("finding", "fields", "options", "tags"),
    [
        (None, {}, {}, []),
        ({}, {}, {}, ["failure"]),
        ({"severity": "warning"}, {}, {}, ["system-out"]),
        ({"severity": "warning"}, {}, {"strict": True}, ["failure"]),
        (None, {"outcome": "failed"}, {}, ["error"]),
        (None, {"outcome": "skipped"}, {}, ["skipped"]),
        (None, {"attempts": [], "calls": 0}, {}, ["failure"]),
    ],
)
def test_junit(project, finding, fields, options, tags):
    result = project.result(*([] if finding is None else [project.finding(**finding)]), **fields)
    suite = ElementTree.fromstring(project.render("r.xml", result, **options))[0]
    assert [element.tag for element in suite.findall("testcase/*")] == tags
    assert (suite.get("failures"), suite.get("errors")) == (str(tags.count("failure")), str(tags.count("error")))


def test_sarif_has_one_result_for_a_cause_and_none_for_a_suppressed_one(project):
    accepted = project.finding("hang", suppressed="accepted: slow")
    [alert] = sarif_results(project, *(project.result(project.finding(), accepted, test=name) for name in "ab"))
    assert (alert["ruleId"], alert["level"], alert["occurrenceCount"]) == ("leak", "error", 2)
    assert list(map(where, alert["locations"] + alert["relatedLocations"])) == [("lib.py", 2), ("lib.py", 3)]


def test_sarif_fingerprints_follow_the_cause(project):
    moved = Project(project.root.parent / "elsewhere", "\n" + LIBRARY)
    [old] = sarif_results(project, project.result(project.finding()))
    same, other = sarif_results(moved, moved.result(moved.finding(cause=3), moved.finding(cause=4)))
    assert old["partialFingerprints"] == same["partialFingerprints"] != other["partialFingerprints"]
    assert old["partialFingerprints"]["primaryLocationLineHash"] == old["partialFingerprints"]["cause/v1"]


def test_sarif_paths_are_uris_from_the_top_of_the_repository(tmp_path):
    (tmp_path / ".git").mkdir()
    nested = Project(tmp_path / "my pkg#é")
    [alert] = sarif_results(nested, nested.result(nested.finding()))
    assert where(alert["locations"][0]) == ("my%20pkg%23%C3%A9/lib.py", 2)


@pytest.mark.parametrize(("test", "uri"), [("test_a.py::test_x", "test_a.py"), ("/opt/app --fast", "app")])
def test_sarif_locates_a_finding_outside_the_project_at_its_test(project, test, uri):
    finding = replace(project.finding("custom"), cause=(Frame("/opt/libx.so", 0, "f"),), call=None)
    [alert] = sarif_results(project, project.result(finding, test=test))
    assert where(alert["locations"][0]) == (uri, 1)
