"""Whether Secure Boot would take a module that DKMS builds on this host."""

from __future__ import annotations

from .._host.machine import Machine
from .settings import read_settings

VARIABLES = "/sys/firmware/efi/efivars"
SHIM = "605dab50-e046-4300-abb6-3dd810dd8b23"
SECURE_BOOT = f"{VARIABLES}/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
# mokutil --disable-validation sets it.
VALIDATION_OFF = f"{VARIABLES}/MokSBStateRT-{SHIM}"
ENROLLED = (
    "/sys/firmware/efi/mok-variables/MokListRT",
    f"{VARIABLES}/MokListRT-{SHIM}",
    f"{VARIABLES}/db-d719b2cb-3d3a-4596-a3bc-dad00e67656f",
)
DKMS_KEY = "/var/lib/dkms/mok.pub"
UBUNTU_KEY = "/var/lib/shim-signed/mok/MOK.der"


def rejects_own_modules(machine: Machine) -> bool:
    if not _is_set(machine, SECURE_BOOT) or _is_set(machine, VALIDATION_OFF):
        return False
    settings = ["/etc/dkms/framework.conf", *machine.matching("/etc/dkms/framework.conf.d", "*.conf")]
    named = filter(None, (read_settings(machine, path).get("mok_certificate") for path in settings))
    keys = filter(None, (_content(machine, path) for path in (DKMS_KEY, UBUNTU_KEY, *named)))
    enrolled = b"".join(_content(machine, path) for path in ENROLLED)
    return not any(key in enrolled for key in keys)


def _is_set(machine: Machine, variable: str) -> bool:
    # The value follows four bytes of attributes.
    return _content(machine, variable)[4:5] == b"\1"


def _content(machine: Machine, name: str) -> bytes:
    try:
        return machine.path(name).read_bytes()
    except OSError:
        return b""
