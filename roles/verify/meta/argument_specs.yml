---
# The types are raw because the plan checks them, and reports every error together.
argument_specs:
  main:
    short_description: Check that each GPU is bound, advertised and permitted
    description:
      - Does not wait, and writes only the test workloads that you ask for. A broken link fails the host; a reboot owed is a warning.
    author: The gpuready.fleet maintainers
    examples: |
      - name: Check each GPU's chain
        hosts: gpu_nodes
        gather_facts: false
        become: true
        roles:
          - gpuready.fleet.verify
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
      gpuready_vendors:
        description: Any of C(nvidia), C(amd), C(intel). Verification fails if the host has other GPUs than declared.
        type: raw
      gpuready_node_name:
        description: The host's Node. Otherwise found by inventory name, host name or C(ansible_host).
        type: raw
      gpuready_operator:
        description: 'Whether the GPU Operator is used. C(auto): where a Node has NVIDIA GPUs.'
        type: raw
        default: auto
      gpuready_allocation:
        description: 'How pods get GPUs: C(device_plugin) or C(dra).'
        type: raw
        default: device_plugin
      gpuready_use_cluster:
        description: C(false) makes C(site), C(hosts), C(preflight) and C(verify) leave the cluster out.
        type: raw
        default: true
      gpuready_report_dir:
        description: Where the report goes, on the controller.
        type: raw
        default: gpuready-reports
      gpuready_test_workloads:
        description: 'C(true), or any of C(pod), C(claim), C(vm): the workloads that verification runs.'
        type: raw
        default: false
      gpuready_test_images:
        description: 'Their images, under the keys C(cuda) and C(vm). Default: NVIDIA''s vector addition, and CirrOS.'
        type: raw
      gpuready_test_namespace:
        description: Where they run.
        type: raw
        default: default
