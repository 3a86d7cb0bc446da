{{- if .Values.metricsPort -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "sizing.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "sizing.selectorLabels" . | nindent 4 }}
  ports:
    - name: metrics
      port: {{ int .Values.metricsPort }}
      targetPort: metrics
{{- end }}
