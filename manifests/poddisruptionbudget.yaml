apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hosted-cluster-sizing
  namespace: sizing-system
  labels:
    app.kubernetes.io/name: hosted-cluster-sizing
spec:
  maxUnavailable: 1
  # A broken controller must not block a node drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: hosted-cluster-sizing
