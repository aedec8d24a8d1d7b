---
apiVersion: v2
name: gpu-operator
description: Stand-in for NVIDIA's chart. It creates the operator's settings and no pods.
version: v26.7.0
