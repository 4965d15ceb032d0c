{{/* What the controller may do where it watches. */}}
{{- define "savegate.rules" -}}
# The patch sets a finalizer while an attempt runs.
- apiGroups: [savegate.dev]
  resources: [flinkjobupgrades]
  verbs: [get, list, watch, patch]
- apiGroups: [savegate.dev]
  resources: [flinkjobupgrades/status]
  verbs: [update]
- apiGroups: [savegate.dev]
  resources: [flinkupgradeapprovals]
  verbs: [list]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
# To find Flink's REST API, and to read and mask the values that a job uses.
- apiGroups: [""]
  resources: [services, secrets]
  verbs: [get]
# A namespace's key, and the request for a probe. An admission policy denies any other.
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
{{- if has "application" .Values.rbac.targets }}
# To stop the job, and start its next version.
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, patch]
# The probe, and a JobManager that is a Job.
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, create, patch, delete]
# The probe's jar, the standby's input, and old HA data.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list, create, delete]
# Why a pod does not start, and which Services the probe's pod must stay out of.
- apiGroups: [""]
  resources: [pods, events, services]
  verbs: [list]
# The probe's report, and the JobManager's log for the record.
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
{{- if dig "standby" true .Values.rbac }}
# The standby's pods and their Service.
- apiGroups: [""]
  resources: [pods]
  verbs: [create, patch, delete]
- apiGroups: [""]
  resources: [services]
  verbs: [create, patch, delete]
{{- end }}
{{- end }}
{{- if has "flinkDeployment" .Values.rbac.targets }}
# To create it from to.spec, and have the operator start each version.
- apiGroups: [flink.apache.org]
  resources: [flinkdeployments]
  verbs: [get, create, patch]
# These four are for the probe, as above.
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, create, delete]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
- apiGroups: [""]
  resources: [pods, events, services]
  verbs: [list]
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
{{- end }}
{{- if has "flinkSessionJob" .Values.rbac.targets }}
- apiGroups: [flink.apache.org]
  resources: [flinksessionjobs]
  verbs: [get, create, patch]
# The session cluster's headers for fetching a jar.
- apiGroups: [flink.apache.org]
  resources: [flinkdeployments]
  verbs: [get]
{{- end }}
{{- end -}}
