{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "sizing.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "sizing.selectorLabels" . | nindent 6 }}
  # Egress stays open: no portable rule names the API server.
  policyTypes: [Ingress]
  {{- if .Values.metricsPort }}
  ingress:
    - ports:
        - port: {{ int .Values.metricsPort }}
      {{- with .Values.networkPolicy.from }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  {{- end }}
{{- end }}
