---
# The types are raw because the plan checks them, and reports every error together.
argument_specs:
  main:
    short_description: Install the NVIDIA driver, with Fabric Manager and IMEX where they are needed
    description:
      - Needs root. A driver that someone else installed is only checked. A reboot, where allowed, is made at the
        end of the play.
    author: The gpuready.fleet maintainers
    examples: |
      - name: Install a driver branch, and keep system updates off it
        hosts: gpu_nodes
        gather_facts: false
        become: true
        vars:
          gpuready_driver_version: "580"
          gpuready_driver_hold: true
          gpuready_reboot: true
        roles:
          - gpuready.fleet.nvidia_driver
    options:
      gpuready_state:
        description: C(absent) restores what the host had before.
        type: raw
        default: present
      gpuready_driver_version:
        description: A branch, or a version such as C("580.95.05").
        type: raw
      gpuready_driver_source:
        description: Whose packages, C(nvidia) or C(distribution). Unless given, those that we have installed, else NVIDIA's.
        type: raw
      gpuready_driver_modules:
        description: C(open) or C(proprietary). C(auto) goes by the cards.
        type: raw
        default: auto
      gpuready_driver_hold:
        description: Whether system updates leave the driver's packages alone.
        type: raw
        default: false
      gpuready_driver_repository:
        description: The URL of a mirror of C(compute/cuda/repos).
        type: raw
      gpuready_driver_repository_key:
        description: The URL of its signing key.
        type: raw
      gpuready_fabric_mode:
        description: 'Fabric Manager''s C(FABRIC_MODE): 0, 1 or 2.'
        type: raw
      gpuready_imex_peers:
        description: The addresses of the host's IMEX domain, its own included.
        type: raw
      gpuready_allocation:
        description: 'How pods get GPUs: C(device_plugin) or C(dra).'
        type: raw
        default: device_plugin
      gpuready_reboot:
        description: Whether to reboot when that is needed.
        type: raw
        default: false
      gpuready_reboot_timeout:
        description: Seconds to wait for the host to come back, and again for its Node.
        type: raw
        default: 1800
      gpuready_reboot_batch:
        description: 'How many hosts reboot together after the first: a number, or a share of those that reboot.'
        type: raw
        default: 10%
      gpuready_drain:
        description: Whether a cluster node is drained for its reboot.
        type: raw
        default: true
      gpuready_drain_force:
        description: Whether a drain evicts pods that nothing would recreate.
        type: raw
        default: false
      gpuready_drain_timeout:
        description: Seconds that a drain may take.
        type: raw
        default: 600
      gpuready_gpu_count:
        description: How many GPUs the host should have. After a card is lost, the lower number accepts that.
        type: raw
      gpuready_node_name:
        description: The host's Node. Otherwise found by inventory name, host name or C(ansible_host).
        type: raw
      gpuready_root:
        description: The root of a recorded host. Such a host is never rebooted.
        type: raw
        default: /
