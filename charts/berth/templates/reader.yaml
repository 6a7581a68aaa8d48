{{- $name := include "berth.name" . -}}
# For those who run berth explain, queue, top, usage and simulate --from-cluster. Bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s-reader.%s" $name .Release.Namespace | quote }}
  labels:
    {{- include "berth.labels" (list . "reader") | nindent 4 }}
rules:
  # What decisions depend on, and what turns a manifest into pods.
  - apiGroups: [""]
    resources:
      - limitranges
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - replicationcontrollers
      - services
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources:
      - deviceclasses
      - devicetaintrules
      - resourceclaims
      - resourceclaimtemplates
      - resourceslices
    verbs: [list]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list]
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues]
    verbs: [list]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [elasticquotas]
    verbs: [list]
  {{- if include "berth.measuresLoad" . }}
  # Read the load of nodes and pods.
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [list]
  {{- end }}
  # What can be explained by name.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list]
  - apiGroups: [scheduling.k8s.io, scheduling.volcano.sh, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [get, list]
  # Why a pod that is gone was evicted.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [list]
---
# The rest of it. In a ClusterRole, this would show every ConfigMap of the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ printf "%s-reader" $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "berth.labels" (list . "reader") | nindent 4 }}
rules:
  # The configuration has the name of the Service, which is found by its labels.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $name | quote }}, {{ printf "%s-usage" $name | quote }}]
    verbs: [get]
