# The service account and RBAC rules for the workload controllers.
# The static pod that runs them is in the folder "pod".
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../account, rbac.yaml]
