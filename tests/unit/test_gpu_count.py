"""A GPU that is gone stays a finding until gpuready_gpu_count accepts its loss."""

import pytest

from tests.rig import layouts
from tests.unit.helpers import (
    boot_with,
    codes,
    diagnosed,
    is_settled,
    plan,
    stage,
    staged_and_booted,
    text,
)

ONE_T4 = layouts.TWO_T4.replace("0000:65:00.0 10de:1eb8 030200 nouveau 65", "")


@pytest.mark.parametrize("scope", ["site", "hosts", "cluster", "verify", "vfio"])
def test_a_bound_gpu_that_is_gone_is_refused(bound, scope):
    findings = plan(boot_with(bound(), ONE_T4), scope)["findings"]
    assert codes(findings) == ["gpu_missing"]
    assert "0000:65:00.0 is no longer there" in text(findings)
    assert "gpuready_gpu_count: 1" in text(findings)


def test_the_count_accepts_the_loss_without_a_reboot(bound):
    host = boot_with(bound(), ONE_T4)
    assert codes(diagnosed(host)) == codes(plan(host, gpu_count=2)["findings"]) == ["gpu_missing"]
    assert codes(diagnosed(host, gpu_count=1)) == []
    stage(host, gpu_count=1)
    assert is_settled(host, gpu_count=1)
    assert diagnosed(host) == []


def test_a_count_that_is_too_low_accepts_nothing(bound):
    assert codes(plan(boot_with(bound(), ONE_T4), gpu_count=0)["findings"]) == ["gpu_missing"]


def test_the_hosts_own_card_does_not_fill_the_gap(make_host):
    one = {"devices": [{"model": "T4", "count": 1}]}
    host = staged_and_booted(make_host(), **one)
    boot_with(host, ONE_T4.replace("17", "65"))
    assert codes(plan(host, **one)["findings"]) == ["gpu_missing"]


def test_cards_that_have_only_moved_are_bound_again(bound):
    host = boot_with(bound(), layouts.TWO_T4.replace(":65:", ":66:"))
    assert staged_and_booted(host).on_vfio() == ["0000:17:00.0", "0000:66:00.0"]


def test_releasing_the_others_only_warns_and_teardown_asks_nothing(bound):
    host = boot_with(bound(), ONE_T4)
    findings = plan(host, workload="container")["findings"]
    assert (codes(findings), codes(findings, "warning")) == ([], ["gpu_missing"])
    assert plan(host, state="absent", gpu_count=2)["findings"] == []


@pytest.mark.parametrize(
    ("count", "errors", "warnings"), [(3, ["gpu_missing"], []), (2, [], []), (1, [], ["vendors_wrong"])]
)
def test_a_declared_count_is_checked_on_any_host(make_host, count, errors, warnings):
    findings = plan(make_host(), workload="container", gpu_count=count)["findings"]
    assert (codes(findings), codes(findings, "warning")) == (errors, warnings)
