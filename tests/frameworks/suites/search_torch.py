from tuning import search


def test_keeping_the_exception():
    assert search(lambda error: error) == 2048


def test_keeping_its_text():
    assert search(str) == 2048
