# A static pod, for the kubelet's manifests folder on each control-plane node. It starts
# with no controller or scheduler running, as the programs that it replaces do.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [pod.yaml]
