from types import SimpleNamespace

import pytest
from serial.tools import list_ports

from xebench.errors import DeviceFault
from xebench.rig.file import load_driver
from xebench_adapters.contract import collect
from xebench_adapters.hands.inspire import InspireDriver
from xebench_adapters.hands.leap import LeapDriver
from xebench_adapters.tactile.anyskin import AnySkinDriver
from xebench_adapters.tactile.serial_csv import SerialCsvDriver


class Listed(SimpleNamespace):
    def __lt__(self, other):
        return self.device < other.device


@pytest.fixture
def plugged(monkeypatch):
    """Sets what the system lists, as (path, USB serial number[, vendor, product])."""

    def port(path, serial, vid=0x1A86, pid=0x7523):
        fields = {"vid": vid, "pid": pid, "location": "1-2", "description": "USB serial"}
        return Listed(device=path, serial_number=serial, **fields)

    return lambda *rows: monkeypatch.setattr(
        list_ports, "comports", lambda: [port(*r) for r in rows]
    )


@pytest.fixture
def boards(build, bench):
    """The paths of two running boards, whose levels are 100 and 500. Drivers are real from here."""
    paths = []
    for threshold in (20, 100):
        emulator = build("serial-csv", threshold=threshold).emulator
        emulator.plug_in()
        paths.append(emulator.ports()[0].path)
    bench.emulate = False
    return paths


def level(device):
    return round(collect(device)[0].data["values"][0], -2)


def test_a_device_is_found_by_its_identity_whichever_path_it_has(connect, plugged, boards):
    first, second = boards
    for rows, wanted in [
        (((first, "A1"), (second, "B2")), 100),
        (((second, "A1"), (first, "B2")), 500),
    ]:
        plugged(*rows)
        device = connect("serial-csv", serial="A1")
        assert (level(device), device.info.identity) == (wanted, "serial CSV A1")
        assert device.info.origin == "real"
        device.close()


def test_an_adapter_with_no_serial_number_goes_by_its_socket(connect, plugged, boards):
    plugged((boards[1], None), (boards[0], None, None, None))
    assert level(connect("serial-csv", serial="1a86:7523@1-2")) == 500


def test_twins_are_refused_and_listed(connect, plugged, boards):
    plugged((boards[0], "A1"), (boards[1], "A1"))
    with pytest.raises(DeviceFault, match="several ports match") as raised:
        connect("serial-csv")
    assert all(path in str(raised.value) for path in boards)


def test_a_missing_device_lists_what_is_there_and_opens_none_of_it(connect, plugged, boards):
    plugged((boards[0], "B2"))
    with pytest.raises(DeviceFault, match=r'set `serial`.*"B2"'):
        connect("leap")
    plugged()
    with pytest.raises(DeviceFault, match="--emulate"):
        connect("leap")


def test_a_port_that_is_in_use_is_refused(connect, plugged, boards):
    plugged((boards[0], "A1"))
    connect("serial-csv")
    with pytest.raises(DeviceFault, match="another program has"):
        connect("serial-csv")


def test_what_is_offered_to_init_loads_as_a_rig_file_table(plugged, tmp_path):
    plugged((str(tmp_path / "a"), "FT1", 0x0403, 0x6014), (str(tmp_path / "b"), "B2"))
    kinds = {"leap": LeapDriver, "inspire": InspireDriver}
    for name, kind in (kinds | {"anyskin": AnySkinDriver, "serial-csv": SerialCsvDriver}).items():
        (offer,) = kind.plugged_in()
        table = load_driver({"driver": name, **offer.settings}, "rig")
        assert (table.serial, not offer.doubt) == (
            ("FT1", True) if name == "leap" else ("B2", False)
        )
