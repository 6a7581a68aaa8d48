{{- /*
These are not in crds/, because Helm 4 applies that folder over existing definitions: it overwrites
them or fails on a conflict. A hook is no part of the release, so Helm never changes or deletes it.
Capabilities serves the tools that render without `lookup`. Argo CD must skip them: it deletes a
hook before it makes it again, which would delete every PodGroup, ElasticQuota and Queue.
*/}}
{{- if .Values.installCRDs }}
{{- /* Volcano's are not made unasked, since they change what `kubectl get podgroups` lists. */}}
{{- $volcano := or .Values.volcanoCRDs (include "berth.replacesVolcano" .) }}
{{- range $path, $_ := .Files.Glob (ternary "files/crds/**.yaml" "files/crds/*.yaml" (not (empty $volcano))) }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $served := printf "%s/%s/%s" $crd.spec.group (first $crd.spec.versions).name $crd.spec.names.kind }}
{{- if not (or ($.Capabilities.APIVersions.Has $served) (lookup $crd.apiVersion $crd.kind "" $crd.metadata.name)) }}
{{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade" "argocd.argoproj.io/hook" "Skip" }}
---
{{ merge $crd (dict "metadata" (dict "annotations" $hook)) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
