"""The workloads of a hosted control plane on AWS, with HyperShift's default requests."""

from collections.abc import Mapping

from msgspec import Struct, field

from sizing_api import kinds
from sizing_api.kinds import Kind

CONTROL_PLANE_OPERATOR = "control-plane-operator"
_NETWORK_OPERATOR = "cluster-network-operator"


class Workload(Struct, frozen=True):
    name: str
    replicas: int  # when HighlyAvailable
    containers: Mapping[str, str]  # requests, as memory/CPU
    priority: str = "control-plane"
    serves_requests: bool = False
    init_containers: Mapping[str, str] = field(default_factory=dict)
    managed_by: str = CONTROL_PLANE_OPERATOR

    @property
    def kind(self) -> Kind:
        return kinds.STATEFUL_SET if self.name == "etcd" else kinds.DEPLOYMENT


ALL_WORKLOADS = (
    Workload("aws-cloud-controller-manager", 1, {"cloud-controller-manager": "60Mi/75m"}),
    Workload(
        "aws-node-termination-handler",
        1,
        {"aws-node-termination-handler": "64Mi/50m", "token-minter-kube": "30Mi/10m"},
    ),
    Workload(
        "catalog-operator",
        1,
        {"catalog-operator": "80Mi/10m", "konnectivity-proxy-socks5": "30Mi/10m"},
    ),
    Workload("certified-operators-catalog", 1, {"registry": "160Mi/10m"}),
    Workload("cloud-credential-operator", 1, {"cloud-credential-operator": "75Mi/10m"}),
    Workload("cluster-autoscaler", 1, {"cluster-autoscaler": "60Mi/10m"}),
    Workload("cluster-image-registry-operator", 1, {"cluster-image-registry-operator": "50Mi/10m"}),
    Workload(
        "cluster-network-operator",
        1,
        {
            "cluster-network-operator": "100Mi/10m",
            "client-token-minter": "30Mi/10m",
            "konnectivity-proxy-socks5": "30Mi/10m",
        },
    ),
    Workload("cluster-node-tuning-operator", 1, {"cluster-node-tuning-operator": "50Mi/10m"}),
    Workload("cluster-policy-controller", 2, {"cluster-policy-controller": "200Mi/10m"}),
    Workload("cluster-storage-operator", 1, {"cluster-storage-operator": "20Mi/10m"}),
    Workload("cluster-version-operator", 1, {"cluster-version-operator": "70Mi/20m"}),
    Workload("community-operators-catalog", 1, {"registry": "160Mi/10m"}),
    Workload("control-plane-pki-operator", 1, {"control-plane-pki-operator": "80Mi/10m"}),
    Workload(
        "csi-snapshot-controller-operator", 1, {"csi-snapshot-controller-operator": "65Mi/10m"}
    ),
    Workload("dns-operator", 1, {"dns-operator": "29Mi/10m"}),
    Workload("endpoint-resolver", 2, {"endpoint-resolver": "20Mi/5m"}),
    Workload(
        "etcd",
        3,
        {"etcd": "600Mi/300m", "etcd-metrics": "200Mi/40m", "healthz": "50Mi/10m"},
        priority="etcd",
    ),
    Workload("hosted-cluster-config-operator", 1, {"hosted-cluster-config-operator": "80Mi/60m"}),
    Workload("ignition-server", 2, {"ignition-server": "40Mi/10m"}),
    Workload("ignition-server-proxy", 2, {"haproxy": "20Mi/10m"}, serves_requests=True),
    Workload(
        "ingress-operator",
        1,
        {"ingress-operator": "80Mi/10m", "konnectivity-proxy-https": "30Mi/10m"},
    ),
    Workload("konnectivity-agent", 2, {"konnectivity-agent": "50Mi/40m"}),
    Workload(
        "kube-apiserver",
        3,
        {
            "kube-apiserver": "2Gi/350m",
            "bootstrap": "10Mi/10m",
            "konnectivity-server": "50Mi/10m",
            "audit-logs": "10Mi/5m",
            "aws-pod-identity-webhook": "25Mi/10m",
        },
        priority="api-critical",
        serves_requests=True,
        init_containers={"init-bootstrap-render": "10Mi/10m"},
    ),
    Workload("kube-controller-manager", 2, {"kube-controller-manager": "600Mi/100m"}),
    Workload("kube-scheduler", 2, {"kube-scheduler": "150Mi/25m"}),
    Workload("kube-storage-version-migrator", 1, {"migrator": "200Mi/10m"}),
    Workload("machine-approver", 1, {"machine-approver": "50Mi/10m"}),
    Workload("metrics-proxy", 2, {"metrics-proxy": "40Mi/10m"}),
    Workload(
        "oauth-openshift",
        3,
        {
            "oauth-openshift": "40Mi/25m",
            "audit-logs": "10Mi/5m",
            "konnectivity-proxy-https": "30Mi/10m",
            "konnectivity-proxy-socks5": "30Mi/10m",
        },
        priority="api-critical",
        serves_requests=True,
    ),
    Workload(
        "olm-operator", 1, {"olm-operator": "160Mi/10m", "konnectivity-proxy-socks5": "30Mi/10m"}
    ),
    Workload(
        "openshift-apiserver",
        3,
        {
            "openshift-apiserver": "200Mi/100m",
            "audit-logs": "10Mi/5m",
            "kas-readiness-check": "10Mi/10m",
            "konnectivity-proxy-https": "30Mi/10m",
        },
        priority="api-critical",
    ),
    Workload("openshift-controller-manager", 2, {"openshift-controller-manager": "100Mi/100m"}),
    Workload(
        "openshift-oauth-apiserver",
        3,
        {
            "openshift-oauth-apiserver": "80Mi/150m",
            "audit-logs": "10Mi/5m",
            "kas-readiness-check": "10Mi/10m",
            "konnectivity-proxy-socks5": "30Mi/10m",
        },
        priority="api-critical",
    ),
    Workload(
        "openshift-route-controller-manager",
        2,
        {"openshift-route-controller-manager": "100Mi/100m"},
    ),
    Workload(
        "packageserver",
        3,
        {
            "packageserver": "250Mi/10m",
            "kas-readiness-check": "10Mi/10m",
            "konnectivity-proxy-socks5": "30Mi/10m",
        },
        priority="api-critical",
    ),
    Workload("redhat-marketplace-catalog", 1, {"registry": "340Mi/10m"}),
    Workload("redhat-operators-catalog", 1, {"registry": "420Mi/10m"}),
    Workload("router", 3, {"router": "40Mi/50m"}, priority="api-critical", serves_requests=True),
    Workload(
        "multus-admission-controller",
        2,
        {"multus-admission-controller": "50Mi/10m"},
        managed_by=_NETWORK_OPERATOR,
    ),
    Workload(
        "ovnkube-control-plane",
        2,
        {"ovnkube-control-plane": "200Mi/10m"},
        managed_by=_NETWORK_OPERATOR,
    ),
)


def workloads_named(*names: str) -> tuple[Workload, ...]:
    by_name = {workload.name: workload for workload in ALL_WORKLOADS}
    return tuple(by_name[name] for name in names)


FEW_WORKLOADS = workloads_named("etcd", "kube-apiserver", "kube-controller-manager")
