apiVersion: v1
kind: Service
metadata:
  name: {{ include "savegate.name" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "savegate.labels" . | nindent 4 }}
spec:
  selector: {{- include "savegate.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      targetPort: http
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "savegate.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict) (.Values.serviceMonitor.labels | default dict) (include "savegate.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "savegate.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      path: /metrics
{{- end }}
