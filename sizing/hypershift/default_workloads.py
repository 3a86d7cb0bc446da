"""The workloads that HyperShift will create for a cluster that has none yet.

Those that only some platforms have are left out, and so are init containers.
"""

from collections.abc import Iterable, Mapping

from sizing.hypershift.scheduling import match_labels, read_tolerations, shared
from sizing.hypershift.workloads import COMPONENT_LABEL
from sizing.model.resources import Resources
from sizing.model.workload import (
    HOSTNAME,
    ZONE,
    AntiAffinity,
    FrozenMap,
    Placement,
    PodRequests,
    Toleration,
    Workload,
)
from sizing_api import names
from sizing_api import workloads as api
from sizing_api.key import Key

_ZONES_ONLY_PREFERRED = ("KubeVirt", "OpenStack")

# Replicas when HighlyAvailable, and each container's request in MiB and millicores.
# The main container is first.
DEFAULTS: Mapping[str, tuple[int, Mapping[str, tuple[int, int]]]] = {
    "catalog-operator": (1, {"catalog-operator": (80, 10), "konnectivity-proxy-socks5": (30, 10)}),
    "certified-operators-catalog": (1, {"registry": (160, 10)}),
    "cloud-credential-operator": (1, {"cloud-credential-operator": (75, 10)}),
    "cluster-autoscaler": (1, {"cluster-autoscaler": (60, 10)}),
    "cluster-image-registry-operator": (1, {"cluster-image-registry-operator": (50, 10)}),
    "cluster-network-operator": (
        1,
        {
            "cluster-network-operator": (100, 10),
            "client-token-minter": (30, 10),
            "konnectivity-proxy-socks5": (30, 10),
        },
    ),
    "cluster-node-tuning-operator": (1, {"cluster-node-tuning-operator": (50, 10)}),
    "cluster-policy-controller": (2, {"cluster-policy-controller": (200, 10)}),
    "cluster-storage-operator": (1, {"cluster-storage-operator": (20, 10)}),
    "cluster-version-operator": (1, {"cluster-version-operator": (70, 20)}),
    "community-operators-catalog": (1, {"registry": (160, 10)}),
    "control-plane-pki-operator": (1, {"control-plane-pki-operator": (80, 10)}),
    "csi-snapshot-controller-operator": (1, {"csi-snapshot-controller-operator": (65, 10)}),
    "dns-operator": (1, {"dns-operator": (29, 10)}),
    "endpoint-resolver": (2, {"endpoint-resolver": (20, 5)}),
    "etcd": (
        3,
        {
            "etcd": (600, 300),
            "etcd-metrics": (200, 40),
            "healthz": (50, 10),
            "etcd-defrag": (50, 10),
        },
    ),
    "hosted-cluster-config-operator": (1, {"hosted-cluster-config-operator": (80, 60)}),
    "ignition-server": (2, {"ignition-server": (40, 10)}),
    "ignition-server-proxy": (2, {"haproxy": (20, 10)}),
    "ingress-operator": (1, {"ingress-operator": (80, 10), "konnectivity-proxy-https": (30, 10)}),
    "konnectivity-agent": (2, {"konnectivity-agent": (50, 40)}),
    "kube-apiserver": (
        3,
        {
            "kube-apiserver": (2048, 350),
            "bootstrap": (10, 10),
            "konnectivity-server": (50, 10),
            "audit-logs": (10, 5),
        },
    ),
    "kube-controller-manager": (2, {"kube-controller-manager": (600, 100)}),
    "kube-scheduler": (2, {"kube-scheduler": (150, 25)}),
    "kube-storage-version-migrator": (1, {"migrator": (200, 10)}),
    "machine-approver": (1, {"machine-approver": (50, 10)}),
    "metrics-proxy": (2, {"metrics-proxy": (40, 10)}),
    "oauth-openshift": (
        3,
        {
            "oauth-openshift": (40, 25),
            "audit-logs": (10, 5),
            "konnectivity-proxy-https": (30, 10),
            "konnectivity-proxy-socks5": (30, 10),
        },
    ),
    "olm-operator": (1, {"olm-operator": (160, 10), "konnectivity-proxy-socks5": (30, 10)}),
    "openshift-apiserver": (
        3,
        {
            "openshift-apiserver": (200, 100),
            "audit-logs": (10, 5),
            "kas-readiness-check": (10, 10),
            "konnectivity-proxy-https": (30, 10),
        },
    ),
    "openshift-controller-manager": (2, {"openshift-controller-manager": (100, 100)}),
    "openshift-oauth-apiserver": (
        3,
        {
            "openshift-oauth-apiserver": (80, 150),
            "audit-logs": (10, 5),
            "kas-readiness-check": (10, 10),
            "konnectivity-proxy-socks5": (30, 10),
        },
    ),
    "openshift-route-controller-manager": (2, {"openshift-route-controller-manager": (100, 100)}),
    "packageserver": (
        3,
        {
            "packageserver": (250, 10),
            "kas-readiness-check": (10, 10),
            "konnectivity-proxy-socks5": (30, 10),
        },
    ),
    "redhat-marketplace-catalog": (1, {"registry": (340, 10)}),
    "redhat-operators-catalog": (1, {"registry": (420, 10)}),
    "router": (3, {"router": (40, 50)}),
}


def default_workloads(
    namespace: str,
    highly_available: bool = True,
    node_selector: Mapping[str, str] | None = None,
    tolerations: Iterable[api.Toleration] = (),
    platform: str = "",
) -> tuple[Workload, ...]:
    """The namespace is the control plane's. The rest is from the HostedCluster's spec."""
    always = (
        Toleration(names.HYPERSHIFT + "control-plane", "true", "NoSchedule"),
        Toleration(names.HYPERSHIFT + "cluster", namespace, "NoSchedule"),
    )
    placement = Placement(match_labels(node_selector), None, always + read_tolerations(tolerations))
    spread = (HOSTNAME,) if platform in _ZONES_ONLY_PREFERRED else (ZONE, HOSTNAME)
    return tuple(
        _workload(Key(namespace, name), replicas if highly_available else 1, placement, spread)
        for name, (replicas, _) in DEFAULTS.items()
    )


def _workload(key: Key, replicas: int, placement: Placement, spread: Iterable[str]) -> Workload:
    labels = shared(FrozenMap({COMPONENT_LABEL: key.name}))
    selector = match_labels(labels)
    containers = {
        name: Resources(mebibytes * 2**20, cpu)
        for name, (mebibytes, cpu) in DEFAULTS[key.name][1].items()
        if name != "etcd-defrag" or replicas > 1
    }
    return Workload(
        key=key,
        pod_requests=shared(PodRequests(FrozenMap(containers))),
        replicas=replicas,
        selector=selector,
        pod_labels=labels,
        placement=placement,
        anti_affinity=tuple(AntiAffinity(by, selector) for by in spread if replicas > 1),
    )
