"""The ledger against a model, and under many threads."""

from cuda.bindings import runtime as rt
from hypothesis import HealthCheck, given
from hypothesis import strategies as st
from seeds import seeded
from soak import soak

from faultcuda import inject
from faultcuda._intercept.python import Watch

KINDS = {
    "memory": (lambda: rt.cudaMalloc(8), lambda handle: rt.cudaFree(handle)),
    "stream": (lambda: rt.cudaStreamCreate(), lambda handle: rt.cudaStreamDestroy(handle)),
    "event": (lambda: rt.cudaEventCreate(), lambda handle: rt.cudaEventDestroy(handle)),
}
STEPS = st.tuples(st.sampled_from([*KINDS, "release", "release"]), st.integers(0, 20), st.sampled_from([0, 0, 0, 999]))


@seeded(suppress_health_check=list(HealthCheck))
@given(st.lists(STEPS, max_size=40))
def test_it_agrees_with_a_model(watch, steps):
    """A step acquires, or releases any handle that there has ever been. A fault fails some."""
    inner = Watch(watch.shim)
    seen, live, refused, repeats = [], set(), set(), 0
    try:
        for action, choice, error in steps:
            with inject(any="unknown", nth=1 if error else 2):
                if action in KINDS:
                    status, handle = KINDS[action][0]()
                    assert status == error
                    seen += [] if error else [(action, int(handle))]
                    live |= set() if error else {seen[-1]}
                elif seen:
                    kind, handle = resource = seen[choice % len(seen)]
                    (status,) = KINDS[kind][1](handle)
                    if resource not in live:
                        assert status in (1, 400)
                        repeats += 1
                    elif error:
                        assert status == error
                        refused.add(resource)
                    else:
                        assert status == 0
                        live.remove(resource), refused.discard(resource)
            assert sorted((each.resource, each.handle) for each in inner.live()) == sorted(live - refused)
        assert len(inner.log.run.bad_releases) == repeats
    finally:
        for kind, handle in live:
            KINDS[kind][1](handle)
        inner.close()


def test_sixteen_threads_fire_nth_once_and_leave_it_exact(watch):
    soak(watch, threads=16, calls=16_000)
