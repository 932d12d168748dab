# The static pod from deploy/controllers/pod, patched to run node lifecycle and the scheduler too.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../controllers/pod]
patches:
  - target: {kind: Pod}
    patch: |
      - {op: replace, path: /spec/containers/0/args/1, value: "--controllers=*"}
