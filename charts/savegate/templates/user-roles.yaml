{{- /* These belong with the definitions: one release of a cluster has them. */}}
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
    resources: [flinkjobupgrades, flinkupgradeapprovals]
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
{{- /* Neither is part of edit or admin. Bind them to the few who should have them. */}}
{{- if and .Values.rbac.create .Values.crds.install }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: savegate-approver
  labels: {{- include "savegate.labels" . | nindent 4 }}
rules:
  - apiGroups: [savegate.dev]
    resources: [flinkjobupgrades]
    verbs: [get, list, watch]
  - apiGroups: [savegate.dev]
    resources: [flinkupgradeapprovals]
    verbs: [get, list, watch, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: savegate-break-glass
  labels: {{- include "savegate.labels" . | nindent 4 }}
rules:
  - apiGroups: [savegate.dev]
    resources: [guards]
    verbs: [break-glass]
{{- end }}
