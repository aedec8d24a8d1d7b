---
# The types are raw because the plan checks them, and reports every error together.
argument_specs:
  main:
    short_description: Give Docker, containerd, CRI-O and Podman the GPUs, through CDI
    description:
      - Needs root. Installs NVIDIA's container toolkit, keeps one current CDI spec, and restarts an engine only
        after a change.
    author: The gpuready.fleet maintainers
    examples: |
      - name: Give Docker the GPUs
        hosts: gpu_nodes
        gather_facts: false
        become: true
        vars:
          gpuready_engines: [docker]
        roles:
          - gpuready.fleet.container_toolkit
    options:
      gpuready_state:
        description: C(absent) restores what the host had before.
        type: raw
        default: present
      gpuready_toolkit_version:
        description: The container toolkit's version.
        type: raw
      gpuready_toolkit_repository:
        description: The URL of a mirror of C(libnvidia-container).
        type: raw
      gpuready_toolkit_repository_key:
        description: The URL of its signing key.
        type: raw
      gpuready_engines:
        description: Any of C(docker), C(containerd), C(crio), C(podman).
        type: raw
      gpuready_nvidia_runtime:
        description: 'Whether the engines have the nvidia runtime: C(none), C(available) or C(default).'
        type: raw
        default: auto
      gpuready_rootless_users:
        description: The users whose rootless Docker is configured too.
        type: raw
      gpuready_restart_engines:
        description: Whether an engine is restarted after a change.
        type: raw
        default: true
      gpuready_smoke_test:
        description: Whether Docker and Podman each start a container with the GPUs.
        type: raw
        default: false
      gpuready_smoke_test_image:
        description: Its image, which needs glibc.
        type: raw
        default: docker.io/library/ubuntu:24.04
      gpuready_gpu_count:
        description: How many GPUs the host should have. After a card is lost, the lower number accepts that.
        type: raw
      gpuready_root:
        description: The root of a recorded host. Such a host is never rebooted.
        type: raw
        default: /
