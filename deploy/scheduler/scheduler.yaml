apiVersion: v1
kind: ServiceAccount
metadata: {name: muster-scheduler, namespace: kube-system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: muster-scheduler, namespace: kube-system}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: muster-scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: muster-scheduler}
    spec:
      serviceAccountName: muster-scheduler
      priorityClassName: system-cluster-critical
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: muster
          image: muster:local
          args: [run, --controllers=scheduler, --scheduler-name=muster, "--metrics-address=:10280"]
          ports: [{name: metrics, containerPort: 10280}]
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
