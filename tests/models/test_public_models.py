"""Published models of real robots, from beside the checkout."""

import pytest

from models_support import PUBLIC_TIPS, events, public_hand, reasons, run, write_rig
from xebench.errors import InputError


@pytest.mark.parametrize("name", PUBLIC_TIPS)
def test_each_hand_presses_the_arrow_keys(shared, name):
    done = run("keypress-ldr", write_rig(hand=public_hand(shared, name)), 3)
    assert "success" in reasons(done)
    for trial in done["summary"]["trials"]:
        keys = trial["metrics"]["key_events"]
        assert len(keys) == len(set(keys)), "one stroke registered twice"


@pytest.mark.parametrize("name", PUBLIC_TIPS)
def test_each_hand_plays_the_piano(shared, name):
    done = run("piano-seq", write_rig(hand=public_hand(shared, name)), 3)
    assert done["summary"]["invalid_count"] == 0
    if name == "leap":  # its wide fingers also catch black keys
        assert events(done, "/midi/events")[0][1]["note"] == 60
    else:
        assert "success" in reasons(done)


@pytest.mark.slow
@pytest.mark.parametrize("arm", ["ur5e", "fr3"])
@pytest.mark.parametrize("name", ["slim", "leap", "allegro", "wuji", "orca"])
def test_each_arm_carries_each_hand_to_a_success(shared, arm, name):
    hand = name if name == "slim" else public_hand(shared, name)
    rig = write_rig(hand=hand, arm={"file": str(shared / "models" / arm / "model.xml")})
    found = set(reasons(run("pick-place-ab", rig, 3)))
    assert {"success"} <= found <= {"success", "not_placed"}


def test_a_forearm_that_would_hit_the_arm_is_refused(shared):
    arm = {"file": str(shared / "models/ur5e/model.xml")}
    with pytest.raises(InputError, match="rh_forearm runs into"):
        run("pick-place-ab", write_rig(hand=public_hand(shared, "shadow"), arm=arm))
