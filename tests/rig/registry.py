"""A real OCI registry on loopback."""

import socket
import subprocess
from contextlib import contextmanager

from tests.rig.processes import free_ports, wait_until
from tests.rig.toolchain import crane_bin


@contextmanager
def oci_registry():
    (port,) = free_ports(1)

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [crane_bin() / "crane", "registry", "serve", f"--address=127.0.0.1:{port}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(listens, "the registry")
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()
