---
# Stand-in for Intel's kustomization.
resources: [plugin.yaml]
