import shutil
from pathlib import Path

import xebench


def test_the_example_hand_runs_from_the_two_files_that_the_manual_names(root, cli):
    for name in ("text_hand.py", "hand.toml"):
        shutil.copy(root / "examples/own_device" / name, name)
    done = cli("run", "--task", "keypress-ldr", "--rig", "hand.toml", "--emulate", "--trials", 1)
    assert done.json["summary"]["success_rate"] == 1


def test_the_manuals_minimal_sensor_is_recorded_and_read_as_the_manual_shows(root, cli):
    def first_program(page):
        return (root / "docs/extending" / page).read_text().split("```python")[1].split("```")[0]

    Path("load.py").write_text(first_program("own-device.md"))
    table = '[devices.load]\ndriver = "load:LoadDriver"\n'
    Path("rig.toml").write_text((root / "rigs/leap-keyboard.toml").read_text() + table)
    options = ("--rig", "rig.toml", "--emulate", "--trials", 1, "--run-id", "RUN")
    assert cli("run", "--task", "keypress-ldr", *options).json["summary"]["origin"] == "emulated"
    assert set(xebench.read_arrays("runs/RUN/trial-001.mcap", "/host/load")["load"]) == {0.5}
    names = {}
    exec(first_program("recordings.md"), names)
    assert names["state"]["position"].shape == (len(names["state"]["timestamp_ns"]), 16)
    assert names["event"].topic == "/keyboard/events"
