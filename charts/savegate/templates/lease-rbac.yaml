{{- if .Values.rbac.create }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "savegate.name" . }}-lease
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "savegate.labels" . | nindent 4 }}
rules:
  {{- /* Kubernetes cannot limit a create to one name. */}}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "savegate.name" . }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "savegate.name" . }}-lease
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "savegate.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "savegate.name" . }}-lease
subjects: {{- include "savegate.subjects" . | nindent 2 }}
{{- end }}
