---
# The types are raw because the plan checks them, and reports every error together.
argument_specs:
  main:
    short_description: Report everything that would stop site, and change nothing
    description:
      - Takes every variable that the playbook C(gpuready.fleet.site) takes.
    author: The gpuready.fleet maintainers
    examples: |
      - name: Check the fleet before a change
        hosts: gpu_nodes
        gather_facts: false
        become: true
        roles:
          - gpuready.fleet.preflight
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
      gpuready_use_cluster:
        description: C(false) makes C(site), C(hosts), C(preflight) and C(verify) leave the cluster out.
        type: raw
        default: true
      gpuready_root:
        description: The root of a recorded host. Such a host is never rebooted.
        type: raw
        default: /
