"""Runs the cluster's stand-ins in rounds, on one thread, and lets tests watch and disturb them."""

import threading
import time
from contextlib import contextmanager

from tests.rig.stand_ins.cluster import kubevirt
from tests.rig.stand_ins.cluster.clock import Clock
from tests.rig.stand_ins.cluster.kubelet import Kubelet
from tests.rig.stand_ins.cluster.machine import Machine
from tests.rig.stand_ins.cluster.view import View
from tests.rig.stand_ins.cluster.workload_controllers import WorkloadControllers
from tests.rig.stand_ins.operator.controller import stand_in_operator

POLICY = "/apis/nvidia.com/v1/clusterpolicies/cluster-policy"
GPU_CLUSTER = "/apis/nvidia.com/v1alpha1/gpuclusters/gpu-cluster"
SLICES = "/apis/resource.k8s.io/v1/resourceslices"
POLL_SECONDS = 0.1
SETTLE_SECONDS = 120


class Controllers:
    def __init__(self, plane):
        self.plane, self.view, self.clock = plane, View(plane), Clock()
        # Held while a host boots or a test wants the cluster to stand still.
        self.lock = threading.RLock()
        self.kubelets = {}
        # What plays the operator's container, and how many seconds the stand-in takes to notice a change.
        self.operator, self.operator_lag = stand_in_operator, 1
        # The paths of a HyperConverged resource and of its KubeVirt.
        self.hyperconverged = None
        # While the cluster does not change, the hosts are looked at this often.
        self.idle_seconds = 2
        # An image whose name holds one of these cannot be pulled.
        self.missing_images = []
        # What the pods have done to the hosts, in order: the Node's name and a sentence.
        self.events = []
        # Each test workload that has been started.
        self.started = []
        # Each is called after every round.
        self.observers = []
        # What has ended the thread.
        self.failure = None

    @property
    def has_real_controllers(self):
        return "kube-controller-manager" in self.plane.processes

    def add_kubelet(self, node, root):
        with self.lock:
            self.kubelets[node] = Kubelet(self, node, Machine(root))
        return self.kubelets[node]

    def happened(self, node):
        return [event for name, event in self.events if name == node]

    def crash(self, daemon_set, node, reason="CrashLoopBackOff"):
        """From now on, the Node's pod of each DaemonSet whose name starts so fails in its main container."""
        with self.lock:
            self.kubelets[node].faults[daemon_set] = reason

    def repair(self, node):
        with self.lock:
            self.kubelets[node].faults.clear()

    def reconcile(self):
        """One round."""
        with self.lock:
            self.view.forget()
            self.clock.alarm = None
            if self.hyperconverged:
                kubevirt.follow_hyperconverged(self.plane, *self.hyperconverged)
            if not self.has_real_controllers:
                WorkloadControllers(self.view, self.kubelets).sync()
            for kubelet in self.kubelets.values():
                kubelet.sync()
            self.started += kubevirt.start_vms(self.view)
            for observer in self.observers:
                observer()

    def settle(self):
        """Lets everything happen that would without a further change, skipping the stand-ins' waits."""
        # Real controllers cannot be asked whether they have finished.
        quiet_seconds = 1.5 if self.has_real_controllers else 0
        deadline, quiet_since = time.monotonic() + SETTLE_SECONDS, time.monotonic()
        with self.lock:
            while time.monotonic() < deadline:
                before = self._revision(), len(self.events)
                time.sleep(POLL_SECONDS if quiet_seconds else 0)
                self.reconcile()
                if (self._revision(), len(self.events)) != before:
                    quiet_since = time.monotonic()
                elif time.monotonic() - quiet_since >= quiet_seconds:
                    if self.clock.alarm is None:
                        return
                    self.clock.skip_to_alarm()
        raise TimeoutError(f"the cluster has not settled in {SETTLE_SECONDS} s")

    def _revision(self):
        return self.plane.get("/api/v1/namespaces?limit=1")["metadata"]["resourceVersion"]

    def _loop(self, stop):
        seen, since = None, 0
        try:
            while not stop.wait(POLL_SECONDS):
                revision = self._revision()
                if revision != seen or self.clock.is_ringing() or time.monotonic() - since > self.idle_seconds:
                    self.reconcile()
                    seen, since = revision, time.monotonic()
        except Exception as problem:  # noqa: BLE001 - the test's own thread raises it
            self.failure = problem

    @contextmanager
    def running(self):
        stop = threading.Event()
        thread = threading.Thread(target=self._loop, args=[stop])
        thread.start()
        try:
            yield self
        finally:
            stop.set()
            thread.join()
            for kubelet in self.kubelets.values():
                kubelet.power_off()
        if self.failure:
            raise self.failure
