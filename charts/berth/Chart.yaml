apiVersion: v2
name: berth
description: A Kubernetes scheduler for shared GPU clusters that tells each job when it will start.
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
keywords: [scheduler, batch, gpu]
