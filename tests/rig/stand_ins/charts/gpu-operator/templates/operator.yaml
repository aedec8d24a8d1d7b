{{- $image := printf "%s/%s:%s" .Values.operator.repository .Values.operator.image .Chart.Version }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-operator
  labels: {app.kubernetes.io/component: gpu-operator, nvidia.com/gpu-driver-upgrade-drain.skip: "true"}
spec:
  replicas: 1
  selector: {matchLabels: {app: gpu-operator, app.kubernetes.io/component: gpu-operator}}
  template:
    metadata:
      labels:
        app: gpu-operator
        app.kubernetes.io/component: gpu-operator
        nvidia.com/gpu-driver-upgrade-drain.skip: "true"
    spec:
      priorityClassName: system-node-critical
      nodeSelector: {{ toJson .Values.operator.nodeSelector }}
      tolerations: {{ toJson .Values.operator.tolerations }}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 1
              preference: {matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]}
      containers: [{name: gpu-operator, image: {{ quote $image }}, command: [gpu-operator]}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: gpu-operator-cleanup-gpucluster
  annotations: {helm.sh/hook: pre-delete, helm.sh/hook-delete-policy: "hook-succeeded,before-hook-creation"}
spec:
  template:
    spec:
      restartPolicy: OnFailure
      tolerations: {{ toJson .Values.operator.tolerations }}
      containers: [{name: cleanup-gpucluster, image: {{ quote $image }}}]
