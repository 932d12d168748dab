# Each value with SECRET in it must stay out of a snapshot. The fixtures format-1-secrets.json and format-2.json were
# written from a cluster with these objects, so this file must not change either.
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    nginx.ingress.kubernetes.io/server-snippet: proxy_set_header Authorization "Bearer SECRET_snippet";
    service.beta.kubernetes.io/azure-load-balancer-health-probe-request-path: /health?key=SECRET_balancer
    muster.dev/note: SECRET_note
    example.com/token: SECRET_token
spec: {selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations: {muster.dev/steps: "1, pause", kubernetes.io/change-cause: SECRET_cause}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations: {kubectl.kubernetes.io/default-container: SECRET_default, sim.muster.dev/ready-after: 1s}
    spec:
      securityContext: {windowsOptions: {gmsaCredentialSpec: SECRET_account}}
      volumes:
        - {name: git, gitRepo: {repository: "https://bot:SECRET_git@git.invalid/r.git"}}
        - {name: csi, csi: {driver: example.com, volumeAttributes: {key: SECRET_attribute}}}
      containers:
        - name: app
          image: app:1
          args: [--key=SECRET_argument]
          env: [{name: KEY, value: SECRET_variable}]
          readinessProbe:
            httpGet: {port: 80, path: "/ready?token=SECRET_query", httpHeaders: [{name: Key, value: SECRET_header}]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata:
      labels: {app: agent}
      annotations: {agent.kubernetes.io/key: SECRET_agent}
    spec:
      containers: [{name: agent, image: agent:1, command: [SECRET_command]}]
