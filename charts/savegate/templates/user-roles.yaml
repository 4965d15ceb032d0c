{{- /* These belong with the definitions, so a release without those needs no cluster-wide rights. */}}
{{- if and .Values.rbac.aggregate .Values.rbac.create .Values.crds.install }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "savegate.globalName" . }}.view
  labels:
    {{- include "savegate.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [savegate.dev]
    resources: [flinkjobupgrades]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "savegate.globalName" . }}.edit
  labels:
    {{- include "savegate.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  {{- /* Not the status: the controller acts on what it says. */}}
  - apiGroups: [savegate.dev]
    resources: [flinkjobupgrades]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- end }}
