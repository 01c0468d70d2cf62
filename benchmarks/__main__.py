"""python -m benchmarks [NAME...]

`scale` takes a quarter of an hour and 12 GB of disk, so it runs only when named. So do
`commands`, and `ros`, which `make bench-ros` runs.
"""

import importlib
import sys
import tempfile

from xebench.files import chdir

ROWS = (
    "record",
    "read",
    "stop",
    "stamps",
    "drivers",
    "lateness",
    "loop",
    "score",
    "export",
    "full_rig",
    "viewer",
    "simulation",
    "gym",
    "tray",
    "sweep",
    "listing",
)

for name in sys.argv[1:] or ROWS:
    module = importlib.import_module(f"benchmarks.{name}")
    print(f"\n{module.__doc__.splitlines()[0]}", flush=True)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        module.main()
