# Every kind of workload, for rehearse-copy-of-upstream.
apiVersion: v1
kind: Secret
metadata: {name: keys}
stringData: {password: not-for-the-copy}
---
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      replicas: 3
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec:
          terminationGracePeriodSeconds: 1
          initContainers:
            - {name: setup, image: IMAGE, command: ["true"]}
            - {name: sidecar, image: IMAGE, command: [sleep, "86400"], restartPolicy: Always}
          containers:
            - name: main
              image: IMAGE
              command: [sleep, "86400"]
              resources: {requests: {cpu: 10m, memory: 8Mi}}
              readinessProbe: {exec: {command: ["true"]}}
              env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: keys, key: password}}}]
              volumeMounts: [{name: keys, mountPath: /keys}]
          volumes: [{name: keys, secret: {secretName: keys, items: [{key: password, path: password}]}}]
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: db}
    spec:
      replicas: 1
      selector: {matchLabels: {app: db}}
      template:
        metadata: {labels: {app: db}}
        spec:
          terminationGracePeriodSeconds: 1
          containers: [{name: main, image: IMAGE, command: [sleep, "86400"], volumeMounts: [{name: data, mountPath: /data}]}]
      volumeClaimTemplates:
        - metadata: {name: data}
          spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1Mi}}}
  - apiVersion: v1
    kind: PersistentVolume
    metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Mi}, hostPath: {path: /run/data, type: DirectoryOrCreate}}
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: agent}
    spec:
      selector: {matchLabels: {app: agent}}
      template:
        metadata: {labels: {app: agent}}
        spec: &sleeper
          terminationGracePeriodSeconds: 1
          containers: [{name: main, image: IMAGE, command: [sleep, "86400"]}]
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata: {name: set}
    spec:
      selector: {matchLabels: {app: set}}
      template: {metadata: {labels: {app: set}}, spec: *sleeper}
  - apiVersion: v1
    kind: ReplicationController
    metadata: {name: old}
    spec:
      template: {metadata: {labels: {app: old}}, spec: *sleeper}
  - {apiVersion: v1, kind: Pod, metadata: {name: bare, labels: {app: bare}}, spec: *sleeper}
  - apiVersion: batch/v1
    kind: Job
    metadata: {name: running}
    spec:
      completions: 2
      template:
        metadata: {labels: {app: running}}
        spec: {<<: *sleeper, restartPolicy: Never}
  - apiVersion: batch/v1
    kind: Job
    metadata: {name: done}
    spec: &quick
      template:
        spec: {restartPolicy: Never, containers: [{name: main, image: IMAGE, command: ["true"]}]}
  - apiVersion: batch/v1
    kind: CronJob
    metadata: {name: leap-day}
    spec: {schedule: "0 0 29 2 *", jobTemplate: {spec: *quick}}
  - apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    metadata: {name: web}
    spec:
      scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
      maxReplicas: 9
      metrics: [{type: ContainerResource, containerResource: {name: cpu, container: main, target: {type: Utilization, averageUtilization: 50}}}]
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}}
  - {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}
