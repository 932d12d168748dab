# A static pod, for the kubelet's manifests folder on each control-plane node. Like kube-controller-manager
# and kube-scheduler, it must be able to start while no controller or scheduler is running.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [pod.yaml]
