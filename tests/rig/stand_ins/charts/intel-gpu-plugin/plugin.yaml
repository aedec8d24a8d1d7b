---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: intel-gpu-plugin
spec:
  selector:
    matchLabels: {app: intel-plugin}
  template:
    metadata:
      labels: {app: intel-plugin}
    spec:
      containers: [{name: plugin, image: "intel/intel-gpu-plugin:devel"}]
