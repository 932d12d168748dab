# An ordinary Deployment. Two annotations hold each release at two pods until it is
# promoted, and roll it back if it fails.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  annotations:
    muster.dev/steps: "2, pause, 50%, pause 3s"
    muster.dev/on-failure: rollback
spec:
  replicas: 10
  selector:
    matchLabels:
      app: shop
  template:
    metadata:
      labels:
        app: shop
      annotations:
        # These set how the pod behaves on a simulated node. Real nodes ignore them.
        sim.muster.dev/ready-after: 1s
        sim.muster.dev/outcome: ready
    spec:
      containers:
        - name: nginx
          image: nginx:1.28
          resources:
            requests:
              cpu: 250m
              memory: 64Mi
