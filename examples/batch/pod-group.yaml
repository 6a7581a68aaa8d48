# A launcher and two GPU workers that start together, all in one zone.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: finetune
  annotations:
    berth.scheduler/topology-key: topology.kubernetes.io/zone
spec:
  minMember: 3
---
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune-launcher
spec:
  # An evicted pod would otherwise count towards backoffLimit, and could fail the Job.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: finetune
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: launcher
          image: busybox:1.37
          command: [sleep, "60"]
          resources:
            requests:
              cpu: 500m
---
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune-worker
spec:
  completions: 2
  parallelism: 2
  # An evicted pod would otherwise count towards backoffLimit, and could fail the Job.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: finetune
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "60"]
          resources:
            limits:
              nvidia.com/gpu: 8
