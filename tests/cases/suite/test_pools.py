from contextlib import closing

import pools as lib
from numpy.testing import assert_array_equal


def test_clean__closed_pool(data):
    with closing(lib.Pool()) as pool:
        assert_array_equal(pool.echo(pool.echo(data)), data)


def test_clean__global_pool_that_retries(data):
    assert_array_equal(lib.GLOBAL_POOL.echo(data), data)


def test_invalid_release__block_taken_back_twice(data):
    with closing(lib.TakesBlocksBackTwice()) as pool:
        assert_array_equal(pool.echo(data), data)


def test_leak__block_not_taken_back(data):
    with closing(lib.LosesBlocks()) as pool:
        assert_array_equal(pool.echo(data), data)


def test_clean__lru_cache(data):
    assert_array_equal(lib.through_an_lru_cache(data), data)


def test_clean__cached_property(data):
    assert_array_equal(lib.LAZY.echo(data), data)


def test_unrecovered__marked_ready_too_soon(data):
    assert_array_equal(lib.READY_TOO_SOON.echo(data), data)


def test_clean__stream_ordered_memory(data):
    assert_array_equal(lib.stream_ordered(data), data)


def test_clean__cache_that_only_the_error_path_fills(data):
    assert_array_equal(lib.with_a_spare(data, lib.cached_spare), data)


def test_clean__cache_that_the_error_path_renews(data):
    assert_array_equal(lib.with_a_spare(data, lib.renewed_spare), data)


def test_leak__block_that_only_the_error_path_acquires(data):
    assert_array_equal(lib.with_a_spare(data, lib.allocate), data)


def test_clean__failed_initialization_is_remembered():
    assert lib.REGISTRY.start()
