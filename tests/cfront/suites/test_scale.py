"""Shards, jobs, a budget and `changed=` for C++."""

import json

import pytest
from children import git, run_faultcuda

pytestmark = [pytest.mark.slow, pytest.mark.sim]

SOURCE = """\
#include <cstdio>
#include <cuda_runtime.h>

int pair() {
    void *first, *second;
    if (cudaMalloc(&first, 8)) return 1;
    ODDITY
    if (cudaMalloc(&second, 8)) return cudaFree(first), 1;
    return cudaFree(first), cudaFree(second), 0;
}

int single() {
    void *only;
    return cudaMalloc(&only, 8) ? 1 : (cudaFree(only), 0);
}

int main() { return pair() || single(); }
"""


def test_shards_jobs_and_an_ample_budget_give_the_report_of_one_run(googletest, cli, tmp_path):
    command = googletest, "--gtest_filter=Leak.UnderADestructor:Clean.Status:Clean.Exception:Odd.NeedsItsSurroundings"
    whole = cli("sweep", *command, options=["--jobs=1"]).report
    assert sorted(each["outcome"] for each in whole["tests"]) == ["failed", "passed", "passed", "passed"]
    assert cli("sweep", *command, options=["--jobs=3", "--budget=600"]).report == whole
    for index in 1, 2:
        report = cli("sweep", *command, options=[f"--shard={index}/2"]).report
        (tmp_path / f"{index}.json").write_text(json.dumps(report))
    assert run_faultcuda(tmp_path, "sim", "merge", "1.json", "2.json").report == whole


@pytest.mark.parametrize("oddity", ["", "putchar('}');", "putchar('{');"], ids=["plain", "closing", "opening"])
def test_changed_finds_the_end_of_a_function(toolkit, cli, tmp_path, oddity):
    (source := tmp_path / "pair.cpp").write_text(SOURCE.replace("ODDITY", oddity))
    for arguments in ["init"], ["add", "."], ["commit", "-m", "start"]:
        git(tmp_path, *arguments)
    source.write_text(source.read_text().replace("return cudaFree(first), 1", "return 1"))
    done = cli("sweep", str(toolkit.build(tmp_path.name, "-g", source)), options=["--changed=HEAD"])
    swept = {int(site["site"].rpartition(":")[2]) for site in done.report["coverage"]["sites"]}
    assert (done.status, [each["kind"] for each in done.report["findings"]], swept) == (1, ["leak"], {6, 8, 9})
