{{- if .Values.config -}}
apiVersion: scheduling.hypershift.openshift.io/v1alpha1
kind: ClusterSizingConfiguration
metadata:
  name: cluster
  labels:
    {{- include "sizing.labels" . | nindent 4 }}
  annotations:
    # Were it deleted, the next sizer would create the default and resize the fleet to fit that.
    helm.sh/resource-policy: keep
spec:
  {{- toYaml .Values.config | nindent 2 }}
{{- end }}
