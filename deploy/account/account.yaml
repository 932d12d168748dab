apiVersion: v1
kind: ServiceAccount
metadata: {name: muster, namespace: kube-system}
automountServiceAccountToken: false
---
# A static pod cannot mount a service account token, so kubeconfig.sh copies this token into a kubeconfig.
# Deleting the Secret revokes the token.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: muster-token
  namespace: kube-system
  annotations: {kubernetes.io/service-account.name: muster}
