"""Starting another Python that imports what this one would."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

CAN_START = Path(sys.executable or "").name.lower().startswith("python")
"""In a frozen or embedding program, the executable is that program."""

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def start_python(module: str, function: str, *arguments: str, **popen: Any) -> "subprocess.Popen[bytes]":
    """Call a function in a new interpreter, which neither imports the caller's script nor inherits its threads."""
    # Searching new modules for garbage would take a quarter of its start.
    program = f"import gc; gc.disable(); from {module} import {function}; gc.freeze(); gc.enable(); {function}()"
    environment = os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    return subprocess.Popen([sys.executable, "-P", "-c", program, *arguments], env=environment, **popen)
