apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
spec:
  parallelism: 12
  completions: 12
  template:
    spec:
      restartPolicy: Never
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: train
          image: trainer:1
          resources:
            limits: {nvidia.com/gpu: 1}
