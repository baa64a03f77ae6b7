"""The thread makes its trials run in a worker on the simulator too."""

import threading

import queues

threading.Thread(target=threading.Event().wait, daemon=True).start()


def test_streams():
    assert len(queues.streams()) == 2
