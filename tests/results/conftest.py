import shutil
from pathlib import Path

import pytest

from results_support import bench_run


@pytest.fixture(scope="session")
def _recorded(tmp_path_factory):
    return bench_run(tmp_path_factory.mktemp("bench"), run_id="round")


@pytest.fixture
def real_run(_recorded):
    """A complete round of keypress-ldr, with 16 successes."""
    return Path(shutil.copytree(_recorded, "runs/round"))
