"""Stand-ins for the parts of a cluster that the rig does not run: kubelets, workload controllers and KubeVirt."""
