from xebench_adapters.contract import DeviceContract


class TestLoadCell(DeviceContract):
    table = """
        driver = "load-cell"
        serial = "A1"
    """
