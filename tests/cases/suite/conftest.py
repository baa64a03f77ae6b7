import numpy as np
import pytest


@pytest.fixture
def data():
    return np.arange(1, 33, dtype=np.int32)
