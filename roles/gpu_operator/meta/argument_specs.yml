---
# The types are raw because the plan checks them, and reports every error together.
argument_specs:
  main:
    short_description: Install the NVIDIA GPU Operator and label the Nodes
    description:
      - Runs on the GPU hosts, which it only reads. It reaches the cluster from the controller.
    author: The gpuready.fleet maintainers
    examples: |
      - name: Install the operator, without its metrics exporter
        hosts: gpu_nodes
        gather_facts: false
        become: true
        vars:
          gpuready_operator_values: {dcgmExporter: {enabled: false}}
        roles:
          - gpuready.fleet.gpu_operator
    options:
      gpuready_workload:
        description: C(container), C(passthrough) or C(vgpu).
        type: raw
        default: container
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
      gpuready_operator_chart:
        description: A repository URL, C(oci://) reference, C(repo/chart), archive or folder.
        type: raw
      gpuready_operator_chart_version:
        description: '23.6.0 or later. A folder or archive has its own. Default: as installed, else v26.7.0.'
        type: raw
      gpuready_operator_namespace:
        description: The namespace of a new release.
        type: raw
        default: gpu-operator
      gpuready_operator_values:
        description: Helm values, merged over the derived ones.
        type: raw
      gpuready_allocation:
        description: 'How pods get GPUs: C(device_plugin) or C(dra).'
        type: raw
        default: device_plugin
      gpuready_driver_owner:
        description: 'Who installs the NVIDIA driver and toolkit: C(operator) or C(host).'
        type: raw
        default: operator
      gpuready_vfio_owner:
        description: 'Who binds to vfio-pci: C(host), C(operator) or C(dra).'
        type: raw
        default: host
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
      gpuready_distribution:
        description: C(kubeadm), C(crio), C(microk8s), C(k3s), C(rke2), C(k0s) or C(openshift). C(auto) goes by the Nodes.
        type: raw
        default: auto
      gpuready_mig_strategy:
        description: 'C(single), C(mixed) or C(none). Default: the chart''s.'
        type: raw
      gpuready_mig_layouts:
        description: MIG layouts by name. They replace the built-in profiles.
        type: raw
      gpuready_mig_profile:
        description: A MIG profile such as C(1g.10gb), or the name of a layout.
        type: raw
      gpuready_time_slicing:
        description: How many pods share each GPU in turn, up to 1,000.
        type: raw
      gpuready_mps:
        description: How many pods share each GPU through MPS, up to 48.
        type: raw
      gpuready_vgpu_profile:
        description: 'A vGPU type such as C(A10-12Q), or the name of a configuration. Default: the manager''s.'
        type: raw
      gpuready_dra_mode:
        description: 'Who runs the DRA driver: its own C(chart), or the operator''s C(gpu_cluster).'
        type: raw
        default: chart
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
