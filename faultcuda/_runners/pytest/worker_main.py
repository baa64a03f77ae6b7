"""The script that a worker starts as. It is given its parent's import path, pytest's arguments and the device."""

import json
import sys

if __name__ == "__main__":
    sys.path[:], sys.argv[1:], device = json.loads(sys.argv[1])
    import pytest

    if device == "gpu":
        from faultcuda._intercept import native

        native.attach(device, None)  # pytest imports what `filterwarnings` names before any plugin, and so the driver.
    pytest.main()
