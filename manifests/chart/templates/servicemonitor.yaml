{{- if .Values.serviceMonitor.enabled -}}
{{- if not .Values.metricsPort }}
{{- fail "serviceMonitor.enabled needs a metricsPort other than 0" }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "sizing.labelledMetadata" (list . .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "sizing.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
