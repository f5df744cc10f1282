apiVersion: v2
name: schedpolicy
description: Scheduling policies for shared Kubernetes clusters, enforced at admission, and a lightweight scheduler
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
