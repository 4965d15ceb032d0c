{{- /* Helm would never upgrade a file in crds/, so the definitions are templates. */}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $definition := $.Files.Get $path | fromYaml }}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" }}
{{- $_ := merge $definition.metadata (dict "annotations" $keep "labels" (include "savegate.labels" $ | fromYaml)) }}
---
{{ toYaml $definition }}
{{- end }}
{{- end }}
