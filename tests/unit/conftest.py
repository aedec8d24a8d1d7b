import pytest

from tests.rig import layouts
from tests.rig.recorded_host import RecordedHost
from tests.unit.helpers import staged_and_booted


@pytest.fixture
def make_host(tmp_path):
    def make(layout=layouts.TWO_T4, name="host", **machine):
        return RecordedHost(tmp_path / name, layout, **machine)

    return make


@pytest.fixture
def bound(make_host):
    return lambda layout=layouts.TWO_T4: staged_and_booted(make_host(layout))
