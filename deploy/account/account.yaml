apiVersion: v1
kind: ServiceAccount
metadata: {name: muster, namespace: kube-system}
automountServiceAccountToken: false
---
# A static pod cannot mount a token, so kubeconfig.sh puts this one in a file. Deleting the Secret revokes it.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: muster-token
  namespace: kube-system
  annotations: {kubernetes.io/service-account.name: muster}
