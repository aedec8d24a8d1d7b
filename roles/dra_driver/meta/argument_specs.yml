---
# The types are raw because the plan checks them, and reports every error together.
argument_specs:
  main:
    short_description: Install NVIDIA's DRA driver, with its feature gates checked first
    description:
      - Runs on the GPU hosts, which it only reads. It reaches the cluster from the controller.
    author: The gpuready.fleet maintainers
    examples: |
      - name: Hand out GPUs through DRA, with a template for pairs
        hosts: gpu_nodes
        gather_facts: false
        become: true
        vars:
          gpuready_allocation: dra
          gpuready_operator: false
          gpuready_claim_templates: [{name: pair, count: 2}]
        roles:
          - gpuready.fleet.dra_driver
    options:
      gpuready_gpu_count:
        description: How many GPUs the host should have. After a card is lost, the lower number accepts that.
        type: raw
      gpuready_node_name:
        description: The host's Node. Otherwise found by inventory name, host name or C(ansible_host).
        type: raw
      gpuready_driver_owner:
        description: 'Who installs the NVIDIA driver and toolkit: C(operator) or C(host).'
        type: raw
        default: operator
      gpuready_dra_chart:
        description: As for the operator.
        type: raw
      gpuready_dra_chart_version:
        description: 'The DRA driver''s version. Default: as installed, else 0.5.0.'
        type: raw
      gpuready_dra_namespace:
        description: The namespace of a new release.
        type: raw
        default: dra-driver-nvidia-gpu
      gpuready_dra_values:
        description: Helm values, merged over the derived ones and then checked.
        type: raw
      gpuready_chart_plain_http:
        description: Whether an OCI registry is reached without TLS.
        type: raw
        default: false
      gpuready_wait_timeout:
        description: Seconds to wait for the Nodes to advertise their GPUs.
        type: raw
        default: 900
      gpuready_report_dir:
        description: Where the report goes, on the controller.
        type: raw
        default: gpuready-reports
      gpuready_dra_mode:
        description: 'Who runs the DRA driver: its own C(chart), or the operator''s C(gpu_cluster).'
        type: raw
        default: chart
      gpuready_vfio_owner:
        description: 'Who binds to vfio-pci: C(host), C(operator) or C(dra).'
        type: raw
        default: host
      gpuready_claim_templates:
        description: Up to 500 ResourceClaimTemplates, each a C(name) and its settings.
        type: raw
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
