from evdev import ecodes

from xebench_adapters import contract


class Unplugged(contract.DeviceContract):
    def unplug(self, device):
        device.plug.pull()


class TestKeyboard(Unplugged):
    table = 'driver = "keyboard"'

    def provoke(self, device, bench):
        device.source.send((ecodes.EV_KEY, ecodes.KEY_LEFT, 1))


class TestMidi(Unplugged):
    table = 'driver = "midi"'

    def provoke(self, device, bench):
        device.port.send((0x90, 60, 70))


class TestCamera(Unplugged):
    table = 'driver = "opencv"\nwidth = 64\nheight = 48\nfps = 120'
