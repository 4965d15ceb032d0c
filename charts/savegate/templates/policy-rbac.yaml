{{- /* Policies are cluster-wide, so even a release for some namespaces has to read them there. */}}
{{- if .Values.rbac.create }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "savegate.globalName" . }}.policies
  labels: {{- include "savegate.labels" . | nindent 4 }}
rules:
  - apiGroups: [savegate.dev]
    resources: [flinkupgradepolicies]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
    {{- with .Values.watchNamespaces }}
    resourceNames: {{ toJson . }}
    {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "savegate.globalName" . }}.policies
  labels: {{- include "savegate.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "savegate.globalName" . }}.policies
subjects: {{- include "savegate.subjects" . | nindent 2 }}
{{- end }}
