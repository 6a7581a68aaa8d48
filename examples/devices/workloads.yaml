# Each trainer takes a whole GPU, and each server a quarter of one.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: whole
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.example.com
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: quarter
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.example.com
            capacity:
              requests: {memory: 20Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 2
  template:
    spec:
      schedulerName: berth
      restartPolicy: Never
      resourceClaims:
        - {name: gpu, resourceClaimTemplateName: whole}
      containers:
        - name: train
          image: example.com/train:1
          resources:
            requests: {cpu: 8, memory: 32Gi}
            claims: [{name: gpu}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: serve
spec:
  replicas: 6
  selector:
    matchLabels: {app: serve}
  template:
    metadata:
      labels: {app: serve}
    spec:
      schedulerName: berth
      resourceClaims:
        - {name: gpu, resourceClaimTemplateName: quarter}
      containers:
        - name: serve
          image: example.com/serve:1
          resources:
            requests: {cpu: 1, memory: 4Gi}
            claims: [{name: gpu}]
