import pytest

from xebench import Event
from xebench.errors import SafetyStop
from xebench.rig.devices import DeviceInfo
from xebench_adapters.stream import StreamingDevice


def test_readings_that_go_on_after_a_fault_cannot_put_it_off():
    device = StreamingDevice(DeviceInfo(role="hand", manufacturer="", model="chatty"))
    before, after = Event("/hand/state", 1, {}), Event("/hand/state", 2, {})
    device.emit(before)
    device.fail(SafetyStop("overload"))
    assert device.read() == [before]
    device.emit(after)
    with pytest.raises(SafetyStop):
        device.read()
