---
# The types are raw because the plan checks them, and reports every error together.
argument_specs:
  main:
    short_description: Turn the IOMMU on, by kernel arguments
    description:
      - Needs root. A reboot, where allowed, is made at the end of the play and shared with the other roles.
    author: The gpuready.fleet maintainers
    examples: |
      - name: Stage the IOMMU's kernel arguments, and leave the reboot for later
        hosts: gpu_nodes
        gather_facts: false
        become: true
        vars:
          gpuready_iommu_pt: true
        roles:
          - gpuready.fleet.iommu
    options:
      gpuready_state:
        description: C(absent) restores what the host had before.
        type: raw
        default: present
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
