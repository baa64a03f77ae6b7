"""An ordinary test, which passes. To find the bug: pytest -p faultcuda --faultcuda-sweep"""

from vector import Vector


def test_extend():
    vector = Vector()
    vector.extend([1, 2])
    vector.extend([3])
    assert vector.tolist() == [1, 2, 3]
