"""kube-scheduler's HTTP extenders, each as a plugin."""
