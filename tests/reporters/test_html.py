"""The page, as a real browser shows it."""

import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest
from made_results import AWKWARD, Project

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
# The report forbids scripts, so a second page holds it in a frame and looks in from outside.
OBSERVER = """<!DOCTYPE html><meta charset="utf-8"><pre id="seen"></pre>
<iframe src="report.html" width="420" height="600" onload="look(this.contentWindow)"></iframe>
<script>
function look(view) {
  const page = view.document, all = (selector, within = page) => [...within.querySelectorAll(selector)];
  const shown = selector => all(selector).filter(row => row.offsetHeight);
  const table = selector => shown(selector).map(row => [...row.cells].map(cell => cell.innerText.split("\\n")[0]));
  all("article").forEach(card => card.style.contentVisibility = "visible");
  const seen = {
    overview: table("#overview tr"),
    source: all("#finding-1 .source > *").map(line => line.tagName + line.innerText),
    grid: table("#grid tr"),
    timeline: table("#finding-1 .timeline tr").map(cells => cells.slice(1)),
    lanes: all("#finding-1 .timeline tr").map(row => all("i", row).map(lane => lane.className)),
    colours: all("#grid .cell").map(cell => view.getComputedStyle(cell).backgroundColor),
    titles: all("article h3").map(title => title.innerText),
    text: page.body.innerText,
    foreign: all("script, link, img, [src], h3 b, [href]:not([href^='#'])").length,
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    targets: all("#grid a").map(link => page.querySelector(link.hash + " .badge").innerText),
  };
  page.querySelector("label").click();
  seen.filtered = table("#grid tr");
  document.getElementById("seen").textContent = JSON.stringify(seen);
}
</script>"""


def results(project):
    leak = project.finding(message=AWKWARD)
    stream = project.call(1, "cudaStreamCreate", resource="stream", handle=0x10)
    destroyed = replace(stream, function="cudaStreamDestroy", family="destroy")
    crash = project.finding("crash", 4, 4, suppressed="accepted: known")
    attempts = [
        project.attempt(2, "survived"),
        project.attempt(3, "failed"),
        project.attempt(4, "cut", "invalid_value", "cudaMemcpy"),
    ]
    leak.timeline = [stream, *leak.timeline, destroyed]
    return [project.result(leak, crash, test=f"test_a.py::test_x[{AWKWARD}]", attempts=attempts)]


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    if not BROWSER:
        pytest.skip("needs Chromium on PATH")
    project = Project(tmp_path_factory.mktemp("page"))
    project.render("report.html", *results(project))
    project.write("observer.html", OBSERVER)
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--no-first-run",
        "--allow-file-access-from-files",
        f"--user-data-dir={project.root / 'profile'}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    command = [BROWSER, *flags, "--dump-dom", (project.root / "observer.html").as_uri()]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    return json.loads(html.unescape(re.search(r'<pre id="seen">(.*?)</pre>', done.stdout, re.DOTALL)[1]))


def test_the_page_opens_with_the_findings_by_kind_owner_and_file(seen):
    assert seen["overview"] == [["Kind", "Owner", "File", "Findings", "Tests"], ["leak", "project", "lib.py", "1", "1"]]
    assert seen["text"].index("Owner") < seen["text"].index("Usual fix\nGive it an owner")


def test_a_finding_shows_the_lines_around_its_cause(seen):
    assert seen["source"][:2] == ["SPAN    1  def add(n):", "MARK    2      first = check(cudaMalloc(n))"]
    assert len(seen["source"]) == 5


def test_the_grid_has_a_row_for_a_site_and_a_column_for_a_fault(seen):
    assert seen["grid"] == [
        ["Call site", "oom", "invalid value"],
        ["cudaMalloc at lib.py:2", "survived", ""],
        ["cudaMalloc at lib.py:3", "leak", ""],
        ["cudaMemcpy at lib.py:4", "", "cut"],
    ]
    assert len(set(seen["colours"])) == 3
    assert seen["targets"] == ["leak"]


def test_the_filter_hides_covered_sites(seen):
    assert [row[0] for row in seen["filtered"]] == ["Call site", "cudaMalloc at lib.py:3", "cudaMemcpy at lib.py:4"]


def test_the_timeline_pairs_acquisitions_with_releases(seen):
    assert seen["timeline"] == [
        ["cudaStreamCreate", "acquired stream 0x10", "lib.py:1"],
        ["cudaMalloc", "acquired memory 0x7f00 (4 KiB) not released", "lib.py:2"],
        ["cudaMalloc", "failed with cudaErrorMemoryAllocation", "lib.py:3"],
        ["cudaStreamDestroy", "released stream 0x10", "lib.py:1"],
    ]
    assert seen["lanes"] == [
        ["start", ""],
        ["through", "start held"],
        ["through", "through held"],
        ["end", "through held"],
    ]


def test_users_text_stays_text(seen):
    assert seen["titles"][0] == f"leak {AWKWARD}"
    assert f"test_x[{AWKWARD}]" in seen["text"]


def test_the_page_is_self_contained_and_fits_a_narrow_window(seen):
    assert (seen["foreign"], seen["overflows"]) == (0, False)


def test_it_says_how_the_run_ended(seen):
    for words in "gate failed", "on the simulator", "33.3% (1 of 3)", "accepted: known":
        assert words in seen["text"]
