"""What the removal of a driver takes and leaves, against the real apt and dnf."""

import json
import os
import platform
import shutil

import pytest

from plugins.module_utils._host.machine import HostError, Machine
from plugins.module_utils._software.packages import PackageSet, read_leftovers
from tests.rig.package_managers import DRIVERS, Apt, Dnf

OLD, NEW = DRIVERS
# dnf takes half a second to start, so it gets the cases in which it differs most.
on_both = pytest.mark.parametrize("host", [Apt, Dnf], indirect=True)


@pytest.fixture(scope="session")
def repository_of(tmp_path_factory):
    made = {}

    def repository(kind):
        if kind not in made:
            made[kind] = tmp_path_factory.mktemp("repository")
            kind.publish(made[kind])
        return made[kind]

    return repository


@pytest.fixture
def host(request, tmp_path, repository_of):
    kind = getattr(request, "param", Apt)
    if os.geteuid() != 0 or platform.machine() != "x86_64":
        pytest.skip("the real package managers need root, and their stand-in packages x86_64")
    if missing := [name for name in kind.PROGRAMS if not shutil.which(name)]:
        pytest.skip(f"not installed: {', '.join(missing)}")
    return kind(tmp_path / "host", repository_of(kind))


def request_for(host, version, *, hold):
    return {
        "repository": {"url": f"file://{host.repository}/packages", "key_url": "", "signed_packages": True},
        "prerequisites": [[f"nvidia-driver-pinning-{version[:3]}"] if isinstance(host, Apt) else [], []],
        "stream": None,
        "packages": {"nvidia-open": f"{version[:3]}.*"},
        "matching": [],
        "hold": hold,
    }


def install(host, version=OLD, *, hold=False):
    PackageSet(Machine(str(host.root)), "driver").install(request_for(host, version, hold=hold), [])


def remove(host):
    PackageSet(Machine(str(host.root)), "driver").remove()


def install_as_release_0_2_1(host, version=OLD, *, hold=False, finished=True):
    """Its only record was of the packages and holds with nvidia in their names."""
    rows = [line.replace(".x86_64", "").replace(":amd64", "").split() for line in host.listing()]
    record = {
        "before": {name: version for name, version in rows if "nvidia" in name},
        "held_before": [name for name in host.held() if "nvidia" in name],
        "request": request_for(host, version, hold=hold) if finished else None,
    }
    host.install_driver(version)
    if hold:
        host.hold("nvidia-open", "nvidia-kernel-open-dkms", "libglx-nvidia0")
    host.write("var/lib/gpuready/state.json", json.dumps({"version": 1, "driver": record}))


def names(host):
    return {line.split()[0].replace(".x86_64", "").replace(":amd64", "") for line in host.listing()}


def has_records(host):
    return (host.root / "var/lib/gpuready").exists()


@on_both
def test_removal_spares_kernels_later_packages_and_their_holds(host):
    running, later, flavour = host.KERNELS
    host.install(running, flavour, "libglx0", "libglx-mesa0")
    host.hold(flavour)
    before = names(host)
    install(host, hold=True)
    assert {flavour, "nvidia-open", "libcuda1"} <= set(host.held())
    theirs = {later, "nvidia-cuda-toolkit", "zfs-dkms", "nvidia-settings", host.TWIN}
    host.install(*theirs)
    host.hold("nvidia-settings")
    remove(host)
    assert names(host) == before | theirs | {"libcuda1", "nvidia-support", "dkms", "gcc"}
    assert host.held() == sorted([flavour, "nvidia-settings"])
    staying = dict.fromkeys(("libcuda1", "nvidia-support"), "nvidia-cuda-toolkit needs it")
    assert read_leftovers(Machine(str(host.root))) == {"driver": {"staying": staying, "removable": False}}

    host.remove("nvidia-cuda-toolkit")
    remove(host)
    assert names(host) == (before | theirs | {"dkms", "gcc"}) - {"nvidia-cuda-toolkit"}
    assert not has_records(host)


def test_all_that_came_with_the_driver_goes_whatever_its_name(host):
    before = host.listing()
    install(host, hold=True)
    install(host, NEW, hold=True)
    assert f"libcuda1:amd64 {NEW}-1" in host.listing()
    remove(host)
    assert (host.listing(), host.held(), has_records(host)) == (before, [], False)


@pytest.mark.parametrize("claim", ["install", "hold"])
def test_a_package_that_somebody_has_since_claimed_stays(host, claim):
    install(host)
    getattr(host, claim)("gcc", "libnvcuvid1")
    remove(host)
    assert names(host) == {"dpkg", "gcc", "libnvcuvid1"}


@on_both
def test_an_upgrade_that_would_remove_somebodys_package_is_refused(host):
    install(host, hold=True)
    host.install("nvidia-profiler")
    held = set(host.held()) - {"nvidia-driver-pinning-590"}
    with pytest.raises(HostError, match="would remove nvidia-profiler, which this collection did not install"):
        install(host, NEW, hold=True)
    assert "nvidia-profiler" in names(host)
    assert set(host.held()) == held


@pytest.mark.parametrize("upgrade", [install, install_as_release_0_2_1])
def test_a_driver_that_was_there_before_comes_back(host, upgrade):
    host.install_driver(OLD)
    before = host.listing()
    upgrade(host, NEW)
    assert f"nvidia-open {NEW}-1" in host.listing()
    remove(host)
    assert [line for line in host.listing() if "pinning-595" not in line] == before
    assert not has_records(host)


def test_somebodys_hold_on_the_driver_outlasts_an_upgrade_and_its_removal(host):
    host.install_driver(OLD)
    host.hold("nvidia-open")
    install(host, NEW, hold=True)
    install(host, NEW, hold=False)
    assert host.held() == ["nvidia-open"]
    remove(host)
    assert (host.held(), f"nvidia-open {OLD}-1" in host.listing()) == (["nvidia-open"], True)


@on_both
def test_an_older_record_is_followed_as_carefully(host):
    running, later, flavour = host.KERNELS
    host.install(running, flavour)
    host.hold(flavour)
    install_as_release_0_2_1(host, hold=True)
    host.install(later, "nvidia-settings")
    host.remove(running)
    remove(host)
    # That record cannot tell whether dkms and gcc were there before.
    assert names(host) - {"dpkg", "python3-dnf-plugin-versionlock"} == {
        later,
        flavour,
        "nvidia-settings",
        "dkms",
        "gcc",
    }
    assert (host.held(), has_records(host)) == ([flavour], False)


def test_an_older_record_gets_the_hold_back_that_its_run_dropped(host):
    flavour = host.KERNELS[2]
    host.install(flavour)
    host.hold(flavour)
    install_as_release_0_2_1(host)
    host.run("apt-mark", "unhold", flavour)
    install(host, NEW)
    assert host.held() == [flavour]
    remove(host)
    assert names(host) == {"dpkg", flavour, "dkms", "gcc"}


def test_an_older_record_of_a_failed_installation_claims_nothing(host):
    install_as_release_0_2_1(host, finished=False)
    before = host.listing()
    remove(host)
    assert (host.listing(), has_records(host)) == (before, False)


class Killed(BaseException):
    pass


class KilledInTransaction(Machine):
    """Dies with apt, when dpkg has unpacked the driver and has not yet configured it."""

    def attempt(self, name, *arguments, **options):
        if "nvidia-open=590.*" not in arguments or "--simulate" in arguments:
            return super().attempt(name, *arguments, **options)
        dpkg = self.path("/usr/sbin/dpkg")
        script = dpkg.read_text()
        dpkg.write_text(script.replace("exec ", 'case "$*" in *--configure*) kill -9 $PPID; exit 1 ;; esac\nexec '))
        assert super().attempt(name, *arguments, **options).returncode == -9
        dpkg.write_text(script)
        raise Killed


@pytest.mark.parametrize("finished_first", [False, True])
def test_a_transaction_that_was_killed_is_still_ours_and_no_more_than_that(host, finished_first):
    with pytest.raises(Killed):
        PackageSet(KilledInTransaction(str(host.root)), "driver").install(request_for(host, OLD, hold=False), [])
    assert "iU" in host.run("dpkg-query", "--list", "nvidia-open")
    host.run("dpkg", "--install", *(host.repository / "packages").glob("nvidia-settings*"))
    if finished_first:
        install(host)
    remove(host)
    assert (names(host), has_records(host)) == ({"dpkg", "nvidia-settings"}, False)
