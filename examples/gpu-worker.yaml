# Two workers that can run only on nodes of the gpu pool. They stay Pending until you run:
#   muster node add --label pool=gpu --taint gpu=true:NoSchedule
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-worker
spec:
  replicas: 2
  selector:
    matchLabels:
      app: gpu-worker
  template:
    metadata:
      labels:
        app: gpu-worker
    spec:
      nodeSelector:
        pool: gpu
      tolerations:
        - key: gpu
          operator: Exists
      containers:
        - name: worker
          image: example.com/worker:1
