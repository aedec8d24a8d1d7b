---
# The types are raw because the plan checks them, and reports every error together.
argument_specs:
  main:
    short_description: Install AMD's GPU device plugin
    description:
      - Runs on the GPU hosts, which it only reads. It reaches the cluster from the controller.
    author: The gpuready.fleet maintainers
    examples: |
      - name: Advertise AMD's GPUs
        hosts: gpu_nodes
        gather_facts: false
        become: true
        vars:
          gpuready_amd_namespace: amd
        roles:
          - gpuready.fleet.amd_gpu_plugin
    options:
      gpuready_gpu_count:
        description: How many GPUs the host should have. After a card is lost, the lower number accepts that.
        type: raw
      gpuready_vendors:
        description: 'Any of C(nvidia), C(amd), C(intel). Verification fails if the host has other GPUs than declared. Default: detected.'
        type: raw
      gpuready_node_name:
        description: 'The host''s Node. Otherwise found by inventory name, host name or C(ansible_host). Default: matched.'
        type: raw
      gpuready_amd_plugin:
        description: 'Whether AMD''s plugin is installed. C(auto): where a Node needs it and nobody else has.'
        type: raw
        default: auto
      gpuready_amd_chart:
        description: 'As for the operator. Default: AMD''s.'
        type: raw
      gpuready_amd_chart_version:
        description: 'The version of AMD''s chart. Default: as installed, else 0.21.0.'
        type: raw
      gpuready_amd_namespace:
        description: The namespace of a new release.
        type: raw
        default: amd-gpu
      gpuready_amd_values:
        description: Helm values, merged over the derived ones.
        type: raw
      gpuready_chart_plain_http:
        description: Whether an OCI registry is reached without TLS.
        type: raw
        default: false
      gpuready_take_over:
        description: Whether a Helm release that someone else installed becomes ours.
        type: raw
        default: false
      gpuready_registry_mirror:
        description: A registry, with any path, that replaces the registry of every image.
        type: raw
      gpuready_pull_secrets:
        description: Each the name of your Secret, or a mapping of C(name), C(registry), C(username) and C(password).
        type: raw
      gpuready_wait_timeout:
        description: Seconds to wait for the Nodes to advertise their GPUs.
        type: raw
        default: 900
      gpuready_report_dir:
        description: Where the report goes, on the controller.
        type: raw
        default: gpuready-reports
