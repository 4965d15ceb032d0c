{{- /* Makes an approval say who made it. It denies in every mode of the guard. */}}
{{- if .Values.crds.install }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: approvals.{{ include "savegate.globalName" . }}
  labels: {{- include "savegate.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [savegate.dev], apiVersions: ["*"], resources: [flinkupgradeapprovals], operations: [CREATE]}
  validations:
    - expression: >-
        object.spec.approver == request.userInfo.username
        && object.spec.?groups.orValue([]).all(group, group in request.userInfo.?groups.orValue([]))
      message: "Savegate: an approval must name you, and only groups of yours. Use `kubectl savegate approve`."
      reason: Forbidden
    - expression: {{ printf "!(request.userInfo.username in %s)" (toJson .Values.approvals.neverFrom) | toJson }}
      message: "Savegate: an approval may not come from Git. Have a person run `kubectl savegate approve`."
      reason: Forbidden
    {{- if .Values.approvals.independent }}
    - expression: >-
        !['patch', 'update'].exists(verb, authorizer.group('savegate.dev').resource('flinkjobupgrades')
        .namespace(request.namespace).name(object.spec.upgrade).check(verb).allowed())
      message: "Savegate: whoever may edit an upgrade may not approve it. Ask somebody who may only approve."
      reason: Forbidden
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: approvals.{{ include "savegate.globalName" . }}
  labels: {{- include "savegate.labels" . | nindent 4 }}
spec:
  policyName: approvals.{{ include "savegate.globalName" . }}
  validationActions: [Deny]
{{- end }}
