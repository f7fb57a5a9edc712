# A rush that begins after a minute and is over after five. See docs/autoscaling.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  annotations:
    sim.proa/cpu-demand: 500m, 1m=3, 5m=500m
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
        - name: shop
          image: shop:1
          resources:
            requests: {cpu: 500m, memory: 256Mi}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: shop
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}
  maxReplicas: 12
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
