---
apiVersion: v2
name: dra-driver-nvidia-gpu
description: Stand-in for NVIDIA's chart. It creates the DeviceClasses and the kubelet plugin's DaemonSet.
version: 0.5.0
