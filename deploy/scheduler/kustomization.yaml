# A second scheduler, for pods with "schedulerName: muster". It works on any cluster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [rbac.yaml, scheduler.yaml]
