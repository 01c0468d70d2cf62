import pytest


@pytest.fixture(autouse=True)
def _test_drivers_are_importable(root, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(root / "tests"))
