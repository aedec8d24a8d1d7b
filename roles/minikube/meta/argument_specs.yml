---
# The types are raw because the plan checks them, and reports every error together.
argument_specs:
  main:
    short_description: Prepare a workstation, and run minikube with its GPUs
    description:
      - Needs root. Takes the variables of the roles C(nvidia_driver) and C(container_toolkit) too, or those of
        C(vfio) for kvm2.
    author: The gpuready.fleet maintainers
    examples: |
      - name: Run minikube with the workstation's GPUs
        hosts: workstations
        gather_facts: false
        become: true
        vars:
          gpuready_minikube_profile: lab
        roles:
          - gpuready.fleet.minikube
    options:
      gpuready_minikube_profile:
        description: The profile.
        type: raw
        default: minikube
      gpuready_minikube_state:
        description: C(started), C(stopped) or C(absent).
        type: raw
        default: started
      gpuready_minikube_driver:
        description: C(docker) or C(kvm2).
        type: raw
        default: docker
      gpuready_minikube_gpus:
        description: 'For C(--gpus): C(nvidia), C(nvidia.com), C(amd) or C(all). C(auto) goes by the host.'
        type: raw
        default: auto
      gpuready_minikube_kvm_hidden:
        description: Whether kvm2's VM hides that it is one.
        type: raw
        default: true
      gpuready_minikube_recreate:
        description: Whether a profile with another GPU setting is deleted and made anew.
        type: raw
        default: false
      gpuready_minikube_start_args:
        description: Further arguments for C(minikube start).
        type: raw
      gpuready_minikube_user:
        description: The profile's owner.
        type: raw
      gpuready_devices:
        description: The GPUs to pass through.
        type: raw
        default: all
      gpuready_reboot:
        description: Whether to reboot when that is needed.
        type: raw
        default: false
      gpuready_wait_timeout:
        description: Seconds to wait for the Nodes to advertise their GPUs.
        type: raw
        default: 900
      gpuready_gpu_count:
        description: How many GPUs the host should have. After a card is lost, the lower number accepts that.
        type: raw
      gpuready_root:
        description: The root of a recorded host. Such a host is never rebooted.
        type: raw
        default: /
