{{- /* On unless turned off, also for an upgrade that reuses values which lack the key. */}}
{{- if dig "enabled" true (.Values.flowSchemas | default dict) }}
{{- $account := dict "name" (include "berth.name" .) "namespace" .Release.Namespace }}
# The priority levels that kube-scheduler has. Other service accounts share workload-low.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ printf "%s.leader-election" (include "berth.clusterName" .) | quote }}
  labels:
    {{- include "berth.labels" (list . "scheduler") | nindent 4 }}
spec:
  priorityLevelConfiguration:
    name: leader-election
  matchingPrecedence: 250
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            {{- toYaml $account | nindent 12 }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: ["*"]
          namespaces: [{{ .Release.Namespace | quote }}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ printf "%s.scheduling" (include "berth.clusterName" .) | quote }}
  labels:
    {{- include "berth.labels" (list . "scheduler") | nindent 4 }}
spec:
  priorityLevelConfiguration:
    name: workload-high
  matchingPrecedence: 850
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            {{- toYaml $account | nindent 12 }}
      resourceRules:
        - apiGroups: ["*"]
          resources: ["*"]
          verbs: ["*"]
          namespaces: ["*"]
          clusterScope: true
      nonResourceRules:
        - nonResourceURLs: ["*"]
          verbs: ["*"]
{{- end }}
