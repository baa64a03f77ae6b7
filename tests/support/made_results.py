"""Results as a sweep would give them, about a small project on disk, for tests of the gate and the reporters."""

import linecache
from dataclasses import replace

import pytest

from faultcuda._gate import Gate
from faultcuda._judging import load_plugins
from faultcuda._options import Options
from faultcuda._records import Attempt, Call, Finding, Frame, Result, from_json, to_json

LIBRARY = """\
def add(n):
    first = check(cudaMalloc(n))
    second = check(cudaMalloc(2 * n))
    check(cudaMemcpy(second, first, n))
    cudaFree(first)
"""
AWKWARD = "<b>\"a\" & 'b'</b> ]]> </script> $HOME {0} [x](y) é 日本 🙂"
CONTROLS = "\x1b[31m\x00\r\x07\u202e\udc80"
HOOKS = load_plugins()


class Project:
    def __init__(self, root, library=LIBRARY):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        self.write("lib.py", library)
        self.write("test_a.py", "def test_x(): ...\ndef test_y(): ...\n")

    def write(self, name, text):
        (self.root / name).write_text(text, encoding="utf-8")
        linecache.checkcache()

    def frame(self, line):
        return Frame(str(self.root / "lib.py"), line, "add", "lib")

    def call(self, line, function="cudaMalloc", **fields):
        return Call(function, "malloc", (self.frame(line),), f"{line:x}", **fields)

    def finding(self, kind="leak", cause=2, failed=3, **fields):
        call = self.call(failed, error="cudaErrorMemoryAllocation")
        acquired = self.call(cause, resource="memory", handle=0x7F00, size=4096)
        made = Finding(kind, "4 KiB was never freed", (self.frame(cause),), fault="malloc=oom,nth=2", call=call)
        return replace(made, **{"replay": "pytest -p faultcuda test_a.py", "timeline": [acquired, call], **fields})

    def attempt(self, line, verdict, error="oom", function="cudaMalloc"):
        return Attempt(self.call(line, function), error, verdict, ("leak",) if verdict == "failed" else ())

    def result(self, *findings, test="test_a.py::test_x", **fields):
        made = Result(test, "passed", trials=3, swept=True, calls=4, attempts=[self.attempt(2, "survived")])
        return replace(made, findings=[replace(finding, test=test) for finding in findings], **fields)

    def gate(self, device="sim", **options):
        gate = Gate(Options(**options), self.root, device, HOOKS)
        gate.open_files()
        return gate

    def close(self, *results, interrupted=False, **options):
        """Screen in one gate and close in another, as pytest-xdist does."""
        worker, controller = self.gate(**options), self.gate(**options)
        for result in results:
            worker.screen(result)
        return controller.close([from_json(Result, to_json(result)) for result in results], interrupted)

    def render(self, name, *results, **options):
        self.close(*results, report=(str(self.root / name),), **options)
        return (self.root / name).read_text(encoding="utf-8")


@pytest.fixture
def project(tmp_path, monkeypatch):
    made = Project(tmp_path / "project")
    monkeypatch.chdir(made.root)
    return made
