# The account and rights of the workload controllers. The folder "pod" has what runs them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../account, rbac.yaml]
