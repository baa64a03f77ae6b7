import pytest
from ptx_runners import Gpu, Interpreter


@pytest.fixture(params=[Interpreter, pytest.param(Gpu, marks=pytest.mark.gpu)], ids=["interpreter", "gpu"])
def load(request):
    """Loads PTX: a test that takes this runs on the interpreter, and also on the GPU where there is one."""
    return request.param
