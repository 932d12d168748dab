apiVersion: v1
kind: Pod
metadata:
  name: muster
  namespace: kube-system
  labels: {app.kubernetes.io/name: muster, tier: control-plane}
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  priority: 2000001000
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: muster
      image: muster:local
      args:
        - run
        - --controllers=deployment,replicaset,replicationcontroller,statefulset,daemonset
        - --kubeconfig=/etc/muster/kubeconfig
        - --metrics-address=127.0.0.1:10280
      livenessProbe:
        httpGet: {host: 127.0.0.1, path: /healthz, port: 10280}
      readinessProbe:
        httpGet: {host: 127.0.0.1, path: /readyz, port: 10280}
        periodSeconds: 2
      resources:
        requests: {cpu: 200m, memory: 64Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: kubeconfig, mountPath: /etc/muster/kubeconfig, readOnly: true}
  volumes:
    - name: kubeconfig
      hostPath: {path: /etc/muster/kubeconfig, type: File}
