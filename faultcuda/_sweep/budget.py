"""`budget=SECONDS`: a site's first trial comes before any other, in whichever test it lies."""

import math
import time

from faultcuda._records import Attempt, Call, Result, Verdict

LEFT = "budget= ran out before all of its trials had run"
_RUNS_FOR_A_SITE = 2
"""Its first trial, and at worst a control of its own."""


class Budget:
    """A survey tells it of the sites to come, and it keeps back the time that their first trials will take."""

    def __init__(self, seconds: float | None) -> None:
        self.deadline = time.monotonic() + (seconds or math.inf)
        self.sharers = 1
        """How many processes sweep the tests between them."""
        self._examples: dict[str, Call] = {}
        self._sites: dict[str, list[str]] = {}
        self._tried: set[str] = set()
        self._awaited: dict[str, float] = {}
        """For each site that has had no trial, how long its test takes."""
        self._awaited_seconds = self._overheads = 0.0
        self._trials = 0

    @property
    def is_set(self) -> bool:
        return self.deadline < math.inf

    @property
    def is_spent(self) -> bool:
        return time.monotonic() >= self.deadline

    def learn(self, examples: dict[str, Call]) -> None:
        """Take a call of each of these sites, to stand for it in the coverage if a test is left."""
        self._examples |= {site: call for site, call in examples.items() if site not in self._examples}

    def expect(self, test: str, sites: list[str], seconds: float) -> None:
        self._sites[test] = sites
        for site in set(sites).difference(self._awaited):
            self._awaited[site] = seconds
            self._awaited_seconds += seconds

    def is_new(self, site: str) -> bool:
        return site not in self._tried

    def allows(self, *, is_new: bool) -> bool:
        # A trial runs its test twice.
        needed = 2 * self._awaited_seconds + len(self._awaited) * self._overheads / max(self._trials, 1)
        return time.monotonic() + (0 if is_new else _RUNS_FOR_A_SITE * needed / self.sharers) < self.deadline

    def count(self, site: str, seconds: float, seconds_of_the_test: float) -> None:
        """Record a trial that has run."""
        self._tried.add(site)
        self._awaited_seconds -= self._awaited.pop(site, 0)
        self._trials += 1
        self._overheads += max(seconds - 2 * seconds_of_the_test, 0)

    def leaves_out(self, result: Result) -> bool:
        """Return whether there is no time for a test at all. Its sites then count as not covered."""
        sites = self._sites.get(result.id)
        if sites == [] or self.allows(is_new=sites is None or any(map(self.is_new, sites))):
            return False
        result.attempts += [Attempt(self._examples[site], "", Verdict.CUT, count=0) for site in sites or ()]
        result.left = len(sites) if sites else 1
        result.add_notes([LEFT])
        return True
