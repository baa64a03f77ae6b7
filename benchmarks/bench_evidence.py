"""What twins and conditions add to a sweep, for each site: `bench_evidence.py [FOLDER OF TESTS]`."""

import io
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from statistics import median

from common import count_trials, run_pytest

ROOT = Path(__file__).parents[1]
WITHOUT_THEM = "3fd70e4"
ROUNDS = 3


def install(commit, folder):
    """Both versions are plain installs, since an editable one starts more slowly."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder / "source")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder / "site"]
    subprocess.run([*pip, folder / "source"], capture_output=True, check=True)
    return folder / "site"


def sweep(tests, site):
    """Return the seconds for each site, and the numbers of sites and trials."""
    flags = "-p", "no:cacheprovider", "--faultcuda-sweep", "--faultcuda-device=sim", "--faultcuda-timeout=1"
    seconds, _, report = run_pytest(tests.parent, *flags, tests.name, check=False, PYTHONPATH=str(site))
    sites = len(report["coverage"]["sites"])
    return seconds / sites, sites, count_trials(report)


tests = Path(sys.argv[1]).resolve() if sys.argv[1:] else ROOT / "tests/cases/suite/test_cases.py"
with tempfile.TemporaryDirectory() as name:
    sites = {commit: install(commit, Path(name, commit)) for commit in (WITHOUT_THEM, "HEAD")}
    rounds = [{commit: sweep(tests, site) for commit, site in sites.items()} for _ in range(ROUNDS)]
times = {commit: median(each[commit][0] for each in rounds) for commit in sites}
for commit, seconds in times.items():
    print("{}: {:.0f} ms a site, with {} sites and {} trials".format(commit, 1e3 * seconds, *rounds[0][commit][1:]))
print(f"{times['HEAD'] / times[WITHOUT_THEM]:.2f}x")
