---
apiVersion: v2
name: amd-gpu
description: Stand-in for AMD's chart. It creates the plugin's DaemonSet.
version: 0.21.0
