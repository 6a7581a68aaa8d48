{{- $name := include "berth.name" . }}
{{- $clusterName := include "berth.clusterName" . }}
{{- $schedulerNames := include "berth.schedulerNames" . }}
{{- /* Two releases have two Leases, so with one scheduler name both would place the same pods. */}}
{{- range $role := (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "").items }}
  {{- $taken := dig "annotations" "berth.scheduler/scheduler-names" "" $role.metadata | splitList "," }}
  {{- range splitList "," $schedulerNames }}
    {{- if and (has . $taken) (ne $role.metadata.name $clusterName) }}
      {{- fail (printf "Another Berth (ClusterRole %s) already answers to the name %s. Choose another with --set schedulerName=NAME." $role.metadata.name .) }}
    {{- end }}
  {{- end }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "berth.metadata" (list . "scheduler") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $clusterName }}
  labels:
    {{- include "berth.labels" (list . "scheduler") | nindent 4 }}
  annotations:
    berth.scheduler/scheduler-names: {{ quote $schedulerNames }}
rules:
  # What decisions depend on.
  - apiGroups: [""]
    resources:
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - replicationcontrollers
      - services
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceslices]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [elasticquotas, podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups, queues]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups, priorityclasses]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  # Bind a pod, or say why not.
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # Check a binding whose reply was lost, or send a pod to an extender; preempt.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, delete]
  # Bind a volume, or have one provisioned.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [patch]
  # Allocate devices. A pod that asks for them as an extended resource gets a claim from Berth.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [create, patch, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status]
    verbs: [patch]
  # From 1.36, the API server asks for this too when an allocation is written.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/binding]
    verbs: [patch, update]
  # Such a claim blocks its pod's deletion, which some clusters allow only with this right.
  - apiGroups: [""]
    resources: [pods/finalizers]
    verbs: [update]
  # Report on gangs and quotas.
  - apiGroups: [scheduling.x-k8s.io]
    resources: [elasticquotas/status, podgroups/status]
    verbs: [patch]
  {{- if include "berth.replacesVolcano" . }}
  # Report as Volcano would. Its PodGroup has no status subresource.
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups, queues/status]
    verbs: [patch]
  {{- end }}
  {{- if include "berth.measuresLoad" . }}
  # Read the load of nodes and pods.
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [list]
  {{- end }}
  {{- if (.Values.rebalance).enabled }}
  # Move a pod, within its disruption budget.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- end }}
  {{- if or .Values.plugins.rules (include "berth.plugins" . | fromJsonArray) }}
  # A plugin's Kopf handlers wait for their resource to be defined.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  {{- end }}
  {{- with .Values.plugins.rules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $clusterName }}
  labels:
    {{- include "berth.labels" (list . "scheduler") | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ quote $clusterName }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $name }}
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "berth.metadata" (list . "scheduler") | nindent 2 }}
rules:
  # RBAC cannot limit `create` to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote $name }}]
    verbs: [get, update, watch]
  # Keep the queues' past use. A server-side apply creates it, so here the name does limit `create`.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ printf "%s-usage" $name | quote }}]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "berth.metadata" (list . "scheduler") | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $name }}
    namespace: {{ .Release.Namespace | quote }}
