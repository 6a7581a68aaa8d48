# Rendered from charts/berth by `make deploy`. Patch it in kustomization.yaml.
---
# Source: berth/templates/priorityclass.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "berth.berth-system"
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
# The highest below the system classes, which GKE refuses outside kube-system.
value: 1000000000
description: Keeps Berth running ahead of the pods that it schedules.

---
# Source: berth/templates/poddisruptionbudget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "berth"
  namespace: "berth-system"
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: "berth"
      app.kubernetes.io/component: scheduler

---
# Source: berth/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "berth"
  namespace: "berth-system"
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
---
# Source: berth/templates/config.yaml
# Berth reads config.yaml. `berth explain` reads every key, to decide as this release does.
apiVersion: v1
kind: ConfigMap
metadata:
  name: "berth"
  namespace: "berth-system"
  labels:
    app.kubernetes.io/component: config
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection:
      resourceName: berth
      resourceNamespace: berth-system
    profiles:
    - schedulerName: berth
  preset: "default"
  nodeSelector: ""
  plugins: ""

---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "berth.berth-system"
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
  annotations:
    berth.scheduler/scheduler-names: "berth"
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
---
# Source: berth/templates/reader.yaml
# For those who run berth explain, queue, top, usage and simulate --from-cluster. Bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "berth-reader.berth-system"
  labels:
    app.kubernetes.io/component: reader
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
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
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "berth.berth-system"
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "berth.berth-system"
subjects:
  - kind: ServiceAccount
    name: "berth"
    namespace: "berth-system"
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "berth"
  namespace: "berth-system"
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
rules:
  # RBAC cannot limit `create` to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["berth"]
    verbs: [get, update, watch]
  # Keep the queues' past use. A server-side apply creates it, so here the name does limit `create`.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["berth-usage"]
    verbs: [get, create, patch]
---
# Source: berth/templates/reader.yaml
# The rest of it. In a ClusterRole, this would show every ConfigMap of the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "berth-reader"
  namespace: "berth-system"
  labels:
    app.kubernetes.io/component: reader
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
rules:
  # The configuration has the name of the Service, which is found by its labels.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["berth", "berth-usage"]
    verbs: [get]

---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "berth"
  namespace: "berth-system"
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "berth"
subjects:
  - kind: ServiceAccount
    name: "berth"
    namespace: "berth-system"

---
# Source: berth/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: "berth"
  namespace: "berth-system"
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
spec:
  # Each replica is scraped on its own, ready or not.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: scheduler
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics

---
# Source: berth/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "berth"
  namespace: "berth-system"
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  # An old pod goes only once a new one has read the cluster, so a bad upgrade stops nothing.
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: "berth"
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/component: scheduler
        app.kubernetes.io/instance: berth
        app.kubernetes.io/name: berth
        app.kubernetes.io/version: 0.1.0
      annotations:
        checksum/config: 1a3fb4dbe15456fd0a0cc68338cbcc46841660432ddb4a44b8273850c8ec6d9b
    spec:
      schedulerName: default-scheduler
      serviceAccountName: "berth"
      priorityClassName: "berth.berth-system"
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: berth
              app.kubernetes.io/instance: "berth"
              app.kubernetes.io/component: scheduler
      containers:
        - name: berth
          image: "berth:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          args:
            - run
            - --config=/etc/berth/config/config.yaml
            - --preset=default
            - --listen=:8080
            - --log-level=info
            - --log-format=text
          ports:
            - name: metrics
              containerPort: 8080
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 250m
              memory: 512Mi
          volumeMounts:
            - {name: config, mountPath: /etc/berth/config, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: "berth"

---
# Source: berth/templates/flowschemas.yaml
# The priority levels that kube-scheduler has. Other service accounts share workload-low.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: "berth.berth-system.leader-election"
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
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
            name: berth
            namespace: berth-system
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: ["*"]
          namespaces: ["berth-system"]
---
# Source: berth/templates/flowschemas.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: "berth.berth-system.scheduling"
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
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
            name: berth
            namespace: berth-system
      resourceRules:
        - apiGroups: ["*"]
          resources: ["*"]
          verbs: ["*"]
          namespaces: ["*"]
          clusterScope: true
      nonResourceRules:
        - nonResourceURLs: ["*"]
          verbs: ["*"]
