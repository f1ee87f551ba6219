from tests.conftest import open_device as open_device
