---
# The types are raw because the plan checks them, and reports every error together.
argument_specs:
  main:
    short_description: Bind GPUs to vfio-pci from the initramfs
    description:
      - Needs root. Turns the IOMMU on too. A reboot, where allowed, is made at the end of the play.
    author: The gpuready.fleet maintainers
    examples: |
      - name: Give every T4 to VMs, and reboot if that is needed
        hosts: vm_nodes
        gather_facts: false
        become: true
        vars:
          gpuready_workload: passthrough
          gpuready_devices: ["10de:1eb8"]
          gpuready_reboot: true
        roles:
          - gpuready.fleet.vfio
    options:
      gpuready_state:
        description: C(absent) restores what the host had before.
        type: raw
        default: present
      gpuready_workload:
        description: C(container), C(passthrough) or C(vgpu).
        type: raw
        default: container
      gpuready_devices:
        description: The GPUs to pass through.
        type: raw
        default: all
      gpuready_take_from_host:
        description: Addresses of the boot display and of foreign devices that may go with a chosen GPU.
        type: raw
      gpuready_nvswitches:
        description: Whether NVSwitches go along when every NVIDIA GPU is taken.
        type: raw
        default: true
      gpuready_live_bind:
        description: Whether to bind at once, where the IOMMU is on, as well as at boot.
        type: raw
        default: false
      gpuready_live_bind_timeout:
        description: Seconds that this may take.
        type: raw
        default: 60
      gpuready_gpu_count:
        description: How many GPUs the host should have. After a card is lost, the lower number accepts that.
        type: raw
      gpuready_vendors:
        description: Any of C(nvidia), C(amd), C(intel). Verification fails if the host has other GPUs than declared.
        type: raw
      gpuready_vfio_owner:
        description: 'Who binds to vfio-pci: C(host), C(operator) or C(dra).'
        type: raw
        default: host
      gpuready_kernel_args:
        description: Further kernel arguments.
        type: raw
      gpuready_replace_kernel_args:
        description: Whether to take out an argument that contradicts, such as C(intel_iommu=off).
        type: raw
        default: false
      gpuready_iommu_pt:
        description: 'Whether the host''s own devices bypass the IOMMU. C(auto): on x86, not on Arm.'
        type: raw
        default: auto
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
      gpuready_node_name:
        description: The host's Node. Otherwise found by inventory name, host name or C(ansible_host).
        type: raw
      gpuready_root:
        description: The root of a recorded host. Such a host is never rebooted.
        type: raw
        default: /
