---
# The types are raw because the plan checks them, and reports every error together.
argument_specs:
  main:
    short_description: Permit the fleet's GPUs in KubeVirt
    description:
      - Runs on the GPU hosts, which it only reads. It reaches the cluster from the controller.
    author: The gpuready.fleet maintainers
    examples: |
      - name: Permit only the cards that the fleet has
        hosts: gpu_nodes
        gather_facts: false
        become: true
        vars:
          gpuready_kubevirt_strict: true
        roles:
          - gpuready.fleet.kubevirt
    options:
      gpuready_workload:
        description: C(container), C(passthrough) or C(vgpu).
        type: raw
        default: container
      gpuready_devices:
        description: The GPUs to pass through.
        type: raw
        default: all
      gpuready_gpu_count:
        description: How many GPUs the host should have. After a card is lost, the lower number accepts that.
        type: raw
      gpuready_node_name:
        description: The host's Node. Otherwise found by inventory name, host name or C(ansible_host).
        type: raw
      gpuready_operator:
        description: 'Whether the GPU Operator is used. C(auto): where a Node has NVIDIA GPUs.'
        type: raw
        default: auto
      gpuready_kubevirt:
        description: C(replaceDefaults), C(permittedHostDevices) (at most 5,000 rows) and C(mediatedDevicesConfiguration).
        type: raw
      gpuready_wait_timeout:
        description: Seconds to wait for the Nodes to advertise their GPUs.
        type: raw
        default: 900
      gpuready_report_dir:
        description: Where the report goes, on the controller.
        type: raw
        default: gpuready-reports
      gpuready_vgpu_mode:
        description: C(mdev), or C(sriov) for cards without mdevs.
        type: raw
        default: mdev
      gpuready_kubevirt_strict:
        description: Whether only the fleet's cards are permitted.
        type: raw
        default: false
      gpuready_kubevirt_patch_managed:
        description: Whether a KubeVirt resource that Helm, Flux or Argo CD manages is patched.
        type: raw
        default: false
