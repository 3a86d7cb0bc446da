{{- if gt (include "sizing.replicas" . | int) 1 -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "sizing.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # A broken controller must not block a node drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "sizing.selectorLabels" . | nindent 6 }}
{{- end }}
