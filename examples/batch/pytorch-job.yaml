# For Kubeflow's training-operator v1, started with --gang-scheduler-name=berth. The operator writes
# the PodGroup and sets schedulerName, so the job needs neither.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: finetune
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template: &trainer
        spec:
          containers:
            - name: pytorch
              image: example.com/finetune:1
              resources:
                requests: {cpu: "2", memory: 4Gi}
    Worker:
      replicas: 3
      template: *trainer
