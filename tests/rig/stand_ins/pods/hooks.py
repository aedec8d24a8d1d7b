"""The Jobs that the operator's chart runs when it is uninstalled."""

from tests.rig.stand_ins.pods import discovery


def delete_gpu_clusters(pod):
    """It waits, because the operator must still be there to lift its finalizer."""
    for each in pod.view.all("gpuclusters"):
        pod.view.delete("gpuclusters", each)
    yield from pod.until(lambda: not pod.view.all("gpuclusters"))


def prune_features(pod):
    yield from pod.until(lambda: not any("nfd-worker" in str(each["spec"]) for each in pod.view.all("pods")))
    for node in pod.view.all("nodes"):
        discovery.publish(pod.view, node, {})
