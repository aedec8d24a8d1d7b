---
requires_ansible: ">=2.19.0"

action_groups:
  cluster:
    - metadata:
        extend_group:
          - kubernetes.core.k8s
          - kubernetes.core.helm
    - kubevirt_host_devices
    - _apply_cluster
    - _diagnose
    - _node_drain
    - _observe
    - _plan
    - _verify
