apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "smolder.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
data:
  smolder.conf: |
    {{- include "smolder.settings" . | nindent 4 }}
