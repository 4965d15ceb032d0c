{{- /* These belong with the definitions: one release of a cluster has them. */}}
{{- if and .Values.crds.install (ne .Values.guard.mode "off") }}
{{- range $path, $_ := .Files.Glob "guard/*.yaml" }}
{{- include "savegate.guard" (merge (dict "root" $ "name" (base $path | trimSuffix ".yaml")) ($.Files.Get $path | fromYaml)) }}
{{- end }}
{{- end }}
