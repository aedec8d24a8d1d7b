{{- range $name, $type := dict "gpu" "gpu" "mig" "mig" "vfio.gpu" "vfio" }}
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: {{ $name }}.nvidia.com
spec:
  selectors:
    - cel: {expression: "device.attributes['gpu.nvidia.com'].type == '{{ $type }}'"}
---
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kubelet-plugin
spec:
  selector: {matchLabels: {app: kubelet-plugin}}
  template:
    metadata: {labels: {app: kubelet-plugin}}
    spec:
      nodeSelector: {{ toJson .Values.kubeletPlugin.nodeSelector }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      containers:
        - name: gpus
          image: {{ .Values.image.repository }}
          env:
            - {name: NVIDIA_DRIVER_ROOT, value: "{{ .Values.nvidiaDriverRoot }}"}
            - name: FEATURE_GATES
              value: "{{ range $gate, $on := .Values.featureGates }}{{ $gate }}={{ $on }},{{ end }}"
