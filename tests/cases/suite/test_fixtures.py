# ruff: noqa: PT009
"""Resources that fixtures of each scope, and unittest's counterparts, hold."""

import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import basics
import numpy as np
import pytest
from basics import Buffer, allocate, echo, through
from gpulib import check, gives_up_quietly, rt, scratch
from numpy.testing import assert_array_equal
from pools import Growing


@pytest.fixture
def block():
    pointer = allocate(256)
    yield pointer
    check(rt.cudaFree(pointer))


@pytest.fixture
def owner():
    return Buffer(256)


@pytest.fixture
def two_blocks():
    first, second = allocate(256), allocate(256)
    yield first, second
    rt.cudaFree(first)
    rt.cudaFree(second)


@pytest.fixture(scope="session")
def session_block():
    with scratch(256) as pointer:
        yield pointer


@pytest.fixture(scope="module")
def growing():
    return Growing()


@pytest.fixture(scope="class")
def executor():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(rt.cudaSetDevice, 0).result()
        yield pool


def test_clean__checked_teardown(block, owner, data):
    assert_array_equal(through(block, through(owner.pointer, data)), data)


def test_leak__fixture_fails_halfway(two_blocks, data):
    assert_array_equal(through(two_blocks[1], data), data)


def test_clean__session_fixture(session_block, data):
    assert_array_equal(through(session_block, data), data)


def test_clean__session_fixture_asked_for_late(request, data):
    assert_array_equal(through(request.getfixturevalue("session_block"), data), data)


def test_clean__module_fixture_that_grows(growing, data):
    assert_array_equal(growing.echo(data), data)


def test_clean__builtin_fixtures_are_fresh(tmp_path, monkeypatch, capsys, data):
    (tmp_path / "once").mkdir()
    monkeypatch.setattr(basics, "through", spy := mock.Mock(wraps=through))
    print("started")
    assert_array_equal(echo(data), data)
    assert (spy.call_count, capsys.readouterr().out) == (1, "started\n")


class TestOnAThread:
    def test_clean__fixture_with_a_running_thread(self, executor, data):
        assert_array_equal(executor.submit(echo, data).result(), data)

    def test_clean__owner_kept_on_self(self, data):
        self.buffer = Buffer(256)
        assert_array_equal(through(self.buffer.pointer, data), data)


class Cleanups(unittest.TestCase):
    data = np.arange(1, 9, dtype=np.int32)

    @classmethod
    def setUpClass(cls):
        cls.shared = cls.enterClassContext(scratch(256))

    def setUp(self):
        self.owner = Buffer(256)
        self.pointer = allocate(256)
        self.addCleanup(rt.cudaFree, self.pointer)

    def test_clean__unittest_cleanups(self):
        self.assertEqual(through(self.shared, through(self.pointer, self.data)).tolist(), self.data.tolist())

    def test_clean__unittest_subtests(self):
        for size in (2, 8):
            with self.subTest(size=size):
                self.assertEqual(len(echo(self.data[:size])), size)

    def test_swallowed__unittest_assertion(self):
        self.assertEqual(gives_up_quietly(self.data).tolist(), (2 * self.data).tolist())


class Asynchronous(unittest.IsolatedAsyncioTestCase):
    async def test_clean__test_case_with_a_destructor_of_its_own(self):
        self.owner = Buffer(256)
        self.assertTrue(self.owner.pointer)


class TearDown(unittest.TestCase):
    def setUp(self):
        self.first, self.second = allocate(256), allocate(256)

    def tearDown(self):
        rt.cudaFree(self.first)
        rt.cudaFree(self.second)

    def test_leak__set_up_fails_halfway(self):
        self.assertNotEqual(self.first, self.second)
