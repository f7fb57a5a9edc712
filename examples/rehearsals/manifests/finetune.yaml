apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
spec:
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: train
          image: trainer:1
          resources:
            limits: {nvidia.com/gpu: 4}
