---
apiVersion: v2
name: gpu-operator
description: Stand-in for NVIDIA's chart. It creates the operator's pod and settings, NFD's worker and the uninstall hooks.
version: v26.7.0
