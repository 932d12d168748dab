# The account and rights of the controllers, node lifecycle and the scheduler. The folder "pod" has what runs them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../account, rbac.yaml]
