---
# MIG, time-slicing and Intel GPUs for pods, with every image from a mirror.
gpu_nodes:
  hosts:
    a100-01:
      gpuready_mig_profile: inference
    l40s-01:
      gpuready_time_slicing: 4
    flex-01:
      gpuready_vendors: [intel]
  vars:
    gpuready_mig_strategy: mixed
    gpuready_mig_layouts:
      inference:
        1g.10gb: 2
        3g.40gb: 1
    gpuready_intel_shares: 10
    gpuready_registry_mirror: mirror.example.com/gpu
    gpuready_pull_secrets: [mirror-login]
