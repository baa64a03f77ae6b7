"""Under `devices=2`, a CUDA error or a crash is an error. A test that only counts on one device gets a warning."""

import pytest
from children import errors, findings, replay, run_pytest


@pytest.fixture(scope="module")
def swept(folder):
    return run_pytest(folder, "sim", "--faultcuda-sweep", "shards.py")


@pytest.fixture(scope="module")
def shards(build_host_code):
    return build_host_code("shards", "shards.cu")


def test_an_event_of_the_wrong_device(swept, blamed):
    [finding] = findings(swept.test("[bug]"), kind="fragile")
    assert (finding["severity"], finding["fault"], blamed(finding)) == ("error", "devices=2", {"recorded"})
    assert "cudaEventRecord" in finding["message"]
    assert "devices=2" in finding["replay"]


@pytest.mark.parametrize("name", ["[fixed]", "test_expects_an_error_past_the_last_device"])
def test_correct_python(swept, name):
    test = swept.test(name)
    assert (test["trials"] > 0, findings(test, kind="fragile")) == (True, [])


def test_an_error_path_that_stays_on_the_second_device(swept, folder, blamed):
    [finding] = errors(swept.test("[stays]"))
    assert (finding["kind"], "switched" in blamed(finding)) == ("unrecovered", True)
    assert "the thread is left on device 1" in replay(folder, "sim", finding).stdout
    assert errors(swept.test("[returns]")) == []


def test_asserting_the_count_is_a_warning(swept):
    assert [each["severity"] for each in findings(swept.test("test_asserts_one_device"), kind="fragile")] == ["warning"]


def test_it_is_not_tried_where_nothing_counts_devices(swept):
    assert swept.test("[cudaGetDeviceCount]")["trials"] == swept.test("[cudaGetDevice]")["trials"] + 1


def test_a_marker_asks_for_it_and_it_ends_with_the_test(swept):
    assert [swept.test(name)["outcome"] for name in ("test_marked", "test_after_the_marked_one")] == ["passed"] * 2


@pytest.mark.parametrize(
    ("scenario", "severities"), [("one_table", ["error"]), ("asserts", ["warning"]), ("prints", [])]
)
def test_a_command(cli, shards, blamed, scenario, severities):
    done = cli("sweep", shards, scenario, on="sim")
    assert [each["severity"] for each in findings(done, kind="fragile")] == severities
    assert all(blamed(each) == {"indexed"} for each in errors(done))


@pytest.mark.gpu
def test_a_gpu_is_not_doubled(cli, shards):
    asked = cli("run", shards, "prints", options=["--inject=devices=2"])
    assert asked.status == 2
    assert "Use device=sim" in asked.stderr
    assert not findings(cli("sweep", shards, "one_table"), kind="fragile")
