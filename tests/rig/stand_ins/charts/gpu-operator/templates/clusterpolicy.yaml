{{- if and .Values.cdi.nriPluginEnabled (not .Values.cdi.enabled) }}
{{- fail "NRI needs CDI" }}
{{- end }}
{{- if .Values.clusterPolicy.deployCR }}
apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata:
  name: cluster-policy
spec: {{ omit .Values "clusterPolicy" "gpuCluster" "draDriver" "nfd" "operator" | toJson }}
{{- end }}
{{- if .Values.gpuCluster.deployCR }}
---
apiVersion: nvidia.com/v1alpha1
kind: GPUCluster
metadata:
  name: gpu-cluster
spec: {{ pick .Values "draDriver" | toJson }}
{{- if .Values.driver.enabled }}
---
apiVersion: nvidia.com/v1alpha1
kind: NVIDIADriver
metadata:
  name: default
spec: {version: {{ quote .Values.driver.version }} }
{{- end }}
{{- end }}
{{- range list .Values.devicePlugin.config .Values.migManager.config }}
{{- if .create }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .name }}
data: {{ toJson .data }}
{{- end }}
{{- end }}
