---
cdi: {enabled: true, nriPluginEnabled: false}
clusterPolicy: {deployCR: true}
devicePlugin:
  enabled: true
  config: {create: false, name: "", data: {}}
draDriver: {featureGates: {}}
driver: {enabled: true, repository: nvcr.io/nvidia, version: "595.91.07", env: [], imagePullSecrets: []}
gpuCluster: {deployCR: false}
mig: {strategy: single}
migManager:
  config: {create: false, name: "", data: {}}
nfd: {enabled: true}
sandboxDevicePlugin: {version: v1.6.0}
sandboxWorkloads: {enabled: false}
toolkit: {enabled: true, env: []}
vfioManager: {enabled: true}
vgpuManager: {enabled: false, repository: "", version: ""}
