{{/* The profiles, each with its name. The value schedulerName acts as the flag of that name does. */}}
{{- define "berth.profiles" -}}
{{- $profiles := deepCopy ((.Values.config).profiles | default (list dict)) }}
{{- $names := list }}
{{- range $profiles }}{{ $names = append $names (get . "schedulerName") }}{{ end }}
{{- $wanted := .Values.schedulerName | default (first $names) | default (include "berth.name" .) }}
{{- if not (has $wanted $names) }}{{ $_ := set (first $profiles) "schedulerName" $wanted }}{{ end }}
{{- $seen := list }}
{{- range $i, $profile := $profiles }}
  {{- $name := get $profile "schedulerName" }}
  {{- if or (not $name) (has $name $seen) }}
    {{- fail (printf "config.profiles[%d] needs a schedulerName of its own." $i) }}
  {{- end }}
  {{- if eq $name "default-scheduler" }}
    {{- fail "The name default-scheduler belongs to the scheduler that places Berth's own pods. Choose another schedulerName." }}
  {{- end }}
  {{- $seen = append $seen $name }}
{{- end }}
{{- toJson $profiles }}
{{- end }}

{{/* The profiles' names, joined by commas. */}}
{{- define "berth.schedulerNames" -}}
{{- range $i, $profile := include "berth.profiles" . | fromJsonArray }}
  {{- if $i }},{{ end }}{{ $profile.schedulerName }}
{{- end }}
{{- end }}

{{/* Not empty if a profile is named volcano. */}}
{{- define "berth.replacesVolcano" -}}
{{- if include "berth.schedulerNames" . | splitList "," | has "volcano" }}true{{ end }}
{{- end }}

{{/* Not empty if the configuration names LoadAwareScheduling. */}}
{{- define "berth.measuresLoad" -}}
{{- if include "berth.profiles" . | contains "\"LoadAwareScheduling\"" }}true{{ end }}
{{- end }}

{{- define "berth.schedulerName" -}}
{{ .Values.schedulerName | default (include "berth.schedulerNames" . | splitList "," | first) }}
{{- end }}

{{- define "berth.config" -}}
{{- $config := deepCopy (.Values.config | default dict) }}
{{- $election := $config.leaderElection | default dict }}
{{- if not (dig "leaderElect" true $election) }}
  {{- fail "config.leaderElection.leaderElect must stay on, because old and new pods overlap in an upgrade. Remove it." }}
{{- end }}
{{- if or $election.resourceName $election.resourceNamespace }}
  {{- fail "The chart names the Lease after the release. Remove resourceName and resourceNamespace from config.leaderElection." }}
{{- end }}
{{- if ($config.clientConnection).kubeconfig }}
  {{- fail "Berth logs in with its ServiceAccount. Remove config.clientConnection.kubeconfig." }}
{{- end }}
{{- $lease := dict "resourceName" (include "berth.name" .) "resourceNamespace" .Release.Namespace }}
{{- $_ := set $config "apiVersion" "kubescheduler.config.k8s.io/v1" }}
{{- $_ = set $config "kind" "KubeSchedulerConfiguration" }}
{{- $_ = set $config "leaderElection" (merge $lease $election) }}
{{- $_ = set $config "profiles" (include "berth.profiles" . | fromJsonArray) }}
{{- toYaml $config }}
{{- end }}

{{/* plugins.files, with every name ending in .py. */}}
{{- define "berth.pluginFiles" -}}
{{- $files := dict }}
{{- range $key, $source := .Values.plugins.files }}
  {{- $name := printf "%s.py" (trimSuffix ".py" $key) }}
  {{- if hasKey $files $name }}{{ fail (printf "plugins.files has %s twice. Remove one." $name) }}{{ end }}
  {{- $_ := set $files $name $source }}
{{- end }}
{{- toJson $files }}
{{- end }}

{{/* What follows each --plugin. */}}
{{- define "berth.plugins" -}}
{{- $existing := .Values.plugins.existingConfigMap | default dict }}
{{- if ne (empty $existing.name) (empty $existing.files) }}
  {{- fail "plugins.existingConfigMap needs both a name and the files to load from it." }}
{{- end }}
{{- $plugins := list }}
{{- range include "berth.pluginFiles" . | fromJson | keys | sortAlpha }}
  {{- $plugins = append $plugins (printf "/etc/berth/plugins/%s" .) }}
{{- end }}
{{- range $existing.files }}
  {{- $plugins = append $plugins (printf "/etc/berth/existing-plugins/%s" .) }}
{{- end }}
{{- concat $plugins (.Values.plugins.modules | default list) | default list | toJson }}
{{- end }}

{{/* Changes whenever a file that Berth reads at its start does. */}}
{{- define "berth.checksum" -}}
{{- $parts := list (include "berth.config" .) (include "berth.pluginFiles" .) }}
{{- with (.Values.plugins.existingConfigMap).name }}
  {{- $parts = append $parts (lookup "v1" "ConfigMap" $.Release.Namespace .).data }}
{{- end }}
{{- toJson $parts | sha256sum }}
{{- end }}
