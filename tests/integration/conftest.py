import pytest

from tests.rig.fleet import Fleet, fleet_with_cluster


@pytest.fixture
def fleet(tmp_path):
    with fleet_with_cluster(tmp_path) as running:
        # An operator that takes its time is the business of the acceptance tests.
        running.controllers.operator_lag = 0
        yield running


@pytest.fixture
def hosts_only(tmp_path):
    return Fleet(tmp_path)
