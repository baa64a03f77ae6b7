"""No trial is isolated from what another program does."""

import os

import cupy


def test_passes_only_the_first_time():
    assert (cupy.ones(4) * 2).get().sum() == 8
    assert os.system('mkdir "$MADE"') == 0
