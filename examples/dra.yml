---
# Pods claim GPUs through DRA, with time-slicing.
gpu_nodes:
  hosts:
    gpu-01:
    gpu-02:
  vars:
    gpuready_allocation: dra
    gpuready_dra_values:
      featureGates:
        TimeSlicingSettings: true
    gpuready_claim_templates:
      - one-gpu
      - name: shared
        type: time_sliced
