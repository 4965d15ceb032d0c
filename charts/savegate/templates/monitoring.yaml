{{- $labels := include "savegate.labels" . | fromYaml }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "savegate.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict) (.Values.prometheusRule.labels | default dict) $labels | toYaml | nindent 4 }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "savegate.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict) (.Values.dashboard.labels | default dict) $labels | toYaml | nindent 4 }}
data:
  savegate.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
