---
# The types are raw because the plan checks them, and reports every error together.
argument_specs:
  main:
    short_description: Install Intel's GPU device plugin
    description:
      - Runs on the GPU hosts, which it only reads. It reaches the cluster from the controller.
    author: The gpuready.fleet maintainers
    examples: |
      - name: Let four containers share each Intel GPU
        hosts: gpu_nodes
        gather_facts: false
        become: true
        vars:
          gpuready_intel_shares: 4
        roles:
          - gpuready.fleet.intel_gpu_plugin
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
      gpuready_intel_plugin:
        description: 'Whether Intel''s plugin is installed. C(auto): where a Node needs it and nobody else has.'
        type: raw
        default: auto
      gpuready_intel_source:
        description: 'A git URL, a checkout, or a folder with a kustomization. Default: Intel''s repository.'
        type: raw
      gpuready_intel_version:
        description: Its git tag and image tag.
        type: raw
        default: v0.36.0
      gpuready_intel_shares:
        description: How many containers share each Intel GPU.
        type: raw
        default: 1
      gpuready_intel_namespace:
        description: The namespace of a new installation.
        type: raw
        default: intel-gpu-plugin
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
