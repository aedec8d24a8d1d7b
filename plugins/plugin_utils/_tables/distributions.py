"""Kubernetes distributions: how their Nodes are recognised, and where they keep containerd and the kubelet."""

from __future__ import annotations

from typing import NamedTuple

from .._versions import Version


class Distribution(NamedTuple):
    # Found in a Node's kubelet version, its runtime or the name of one of its labels.
    sign: str | None = None
    # The container toolkit's environment, from this operator release on.
    toolkit: dict[Version, dict[str, str]] = {}  # noqa: RUF012
    kubelet_folder: str | None = None


ALWAYS: Version = (0, 0, 0)
MICROK8S = "/var/snap/microk8s"
K3S_SOCKET = {"CONTAINERD_SOCKET": "/run/k3s/containerd/containerd.sock"}
K0S_SOCKET = {"CONTAINERD_SOCKET": "/run/k0s/containerd.sock"}
K0S_DROP_IN = "/etc/k0s/containerd.d/nvidia.toml"
K0S_CONFIG = "/etc/k0s/containerd.toml"
MICROK8S_HANDLER = "nvidia-container-runtime"
# From this operator release on, the toolkit writes a drop-in.
DROP_IN_SINCE: Version = (25, 10, 0)
# From here on k0s has no containerd-cri.toml, and does not start with a drop-in of another version.
K0S_WANTS_VERSION_3: Version = (1, 36, 0)
CONTAINERD_DUMPS_VERSION_4: Version = (2, 3, 0)
OPENSHIFT = "openshift"
PLAIN = "kubeadm"

# The first whose sign is found counts.
DISTRIBUTIONS = {
    OPENSHIFT: Distribution("node.openshift.io/"),
    "crio": Distribution("cri-o://"),
    "microk8s": Distribution(
        "microk8s.io/",
        {
            ALWAYS: {
                "CONTAINERD_CONFIG": f"{MICROK8S}/current/args/containerd-template.toml",
                "CONTAINERD_SOCKET": f"{MICROK8S}/common/run/containerd.sock",
                "RUNTIME_CONFIG_SOURCE": f"file={MICROK8S}/current/args/containerd.toml",
            }
        },
    ),
    "k3s": Distribution(
        "+k3s", {ALWAYS: {"CONTAINERD_CONFIG": "/var/lib/rancher/k3s/agent/etc/containerd/config.toml", **K3S_SOCKET}}
    ),
    "rke2": Distribution("+rke2", {ALWAYS: K3S_SOCKET}),
    "k0s": Distribution(
        "+k0s",
        {
            ALWAYS: {"CONTAINERD_CONFIG": K0S_DROP_IN, **K0S_SOCKET},
            # k0s reads drop-ins from one folder only.
            DROP_IN_SINCE: {
                "CONTAINERD_CONFIG": "/run/k0s/containerd-cri.toml",
                "RUNTIME_DROP_IN_CONFIG": K0S_DROP_IN,
                **K0S_SOCKET,
            },
        },
        "/var/lib/k0s/kubelet",
    ),
    PLAIN: Distribution(),
}
