import sys
from pathlib import Path

import pytest

from kernel import guest

LIMIT_S = 1500


@pytest.mark.slow
@pytest.mark.timeout(LIMIT_S + 600)
def test_the_drivers_work_on_a_real_kernel(root, tmp_path, capsys):
    """Runs the tests of in_guest.py, all in one boot."""
    checks = Path(__file__).with_name("in_guest.py")
    command = ["env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", sys.executable, "-m", "pytest", checks]
    command += ["-v", "--tb=short", "-p", "no:cacheprovider", "-p", "pytest_timeout"]
    command += ["--timeout", "400"]
    folders = [folder for folder in (root, root.parent / "shared") if folder.is_dir()]
    status, output = guest.run(command, folders, root / ".cache", tmp_path, LIMIT_S)
    with capsys.disabled():
        print(output)
    assert status == 0
