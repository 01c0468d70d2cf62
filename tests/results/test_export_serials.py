"""A dataset from a camera whose topic holds a serial number."""

from pathlib import Path

import numpy as np
import pytest

import results_support
import xebench
from policy_support import openpi_server
from results_support import SERIAL, Bench, bench_run
from xebench.errors import InputError
from xebench.policies.servers import pack_array
from xebench.spaces.policy_map import read_policy_map

TOPIC = f"/camera/{SERIAL}/color"


def test_the_serial_stays_out_of_the_dataset_and_a_run_says_how_to_put_it_back(cli, monkeypatch):
    event = results_support.Event
    picture = {"width": 1, "height": 1, "encoding": "rgb8", "data": bytes(3)}

    class Watching(Bench):
        def observe(self):
            self.now += 10**7
            state = event("/hand/state", self.now, {"position": [0.0, 0.0]})
            return self.now, [state, event(TOPIC, self.now, picture)]

        def execute(self, action):
            return []

    def renamed(topic, stamp, data):
        return event(TOPIC if topic == "/camera/front" else topic, stamp, data)

    monkeypatch.setattr(results_support, "Event", renamed)
    source = bench_run(".", camera=True, trials=1)
    done = cli("export", source, "--format", "lerobot", "--fps", 10, "--output", "set")
    assert f"give `observation.images.private_color` the topic {TOPIC}" in done.err
    for path in Path("set").rglob("*"):
        assert SERIAL[3:].encode() not in (path.read_bytes() if path.is_file() else bytes(path))

    rows = pack_array(np.zeros((4, read_policy_map("set").action.size), np.float32))
    with openpi_server(lambda _: {"actions": rows}) as server:

        def serve(policy_map):
            options = {"policy_url": server.url, "policy_map": policy_map, "max_actions": 1}
            options |= {"calib_id": results_support.CALIBRATION, "session_metadata": "session.json"}
            return xebench.run("keypress-ldr", "remote", Watching(), trials=1, **options)

        with pytest.raises(InputError, match="hid a serial number; copy the map out of"):
            serve("set")
        assert not list(Path("runs").rglob("*.mcap"))
        text = Path("set/policy-map.toml").read_text()
        Path("mine.toml").write_text(text.replace("/camera/private/color", TOPIC))
        assert serve("mine.toml")["summary"]["policy_cameras"] == [TOPIC]
