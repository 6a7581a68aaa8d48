# For KubeRay, started with --batch-scheduler=scheduler-plugins. Berth needs kuberay-config.yaml.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: tune
  labels:
    ray.io/gang-scheduling-enabled: "true"
spec:
  headGroupSpec:
    template: &ray
      spec:
        containers:
          - name: ray
            image: example.com/tune:1
            resources:
              requests: {cpu: "2", memory: 4Gi}
  workerGroupSpecs:
    - groupName: workers
      # The gang's minimum is these and the head, and stays so if the cluster is scaled later.
      replicas: 4
      minReplicas: 0
      maxReplicas: 8
      template: *ray
