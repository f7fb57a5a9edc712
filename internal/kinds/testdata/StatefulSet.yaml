- name: most fields
  object:
    metadata: {name: example-8-0}
    spec:
      ordinals: {start: 1}
      persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
      podManagementPolicy: Parallel
      replicas: 2
      selector:
        matchLabels: {a: b}
      serviceName: s
      template:
        metadata:
          labels: {a: b}
        spec:
          containers:
          - {image: 'x:1', name: c}
      updateStrategy: {type: OnDelete}
      volumeClaimTemplates:
      - metadata: {name: data}
        spec:
          accessModes: [ReadWriteOnce]
          resources:
            requests: {storage: 1Gi}
  stored:
    metadata: {name: example-8-0, generation: 1}
    spec:
      replicas: 2
      selector:
        matchLabels: {a: b}
      template:
        metadata:
          labels: {a: b}
        spec:
          containers:
          - name: c
            image: x:1
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
          restartPolicy: Always
          terminationGracePeriodSeconds: 30
          dnsPolicy: ClusterFirst
          securityContext: {}
          schedulerName: default-scheduler
      volumeClaimTemplates:
      - kind: PersistentVolumeClaim
        apiVersion: v1
        metadata: {name: data}
        spec:
          accessModes: [ReadWriteOnce]
          resources:
            requests: {storage: 1Gi}
          volumeMode: Filesystem
        status: {phase: Pending}
      serviceName: s
      podManagementPolicy: Parallel
      updateStrategy: {type: OnDelete}
      revisionHistoryLimit: 10
      persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Retain}
      ordinals: {start: 1}
    status: {replicas: 0, availableReplicas: 0}
  row: {Name: example-8-0, Ready: 0/2, Containers: c, Images: 'x:1'}
- name: remove spec.selector.matchLabels
  object:
    metadata: {name: example-8-0}
    spec:
      ordinals: {start: 1}
      persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
      podManagementPolicy: Parallel
      replicas: 2
      selector: {}
      serviceName: s
      template:
        metadata:
          labels: {a: b}
        spec:
          containers:
          - {image: 'x:1', name: c}
      updateStrategy: {type: OnDelete}
      volumeClaimTemplates:
      - metadata: {name: data}
        spec:
          accessModes: [ReadWriteOnce]
          resources:
            requests: {storage: 1Gi}
  errors: ['spec.selector: Invalid value: {}: empty selector is invalid for statefulset']
- name: wrong case spec.podManagementPolicy
  object:
    metadata: {name: example-8-0}
    spec:
      ordinals: {start: 1}
      persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
      podManagementPolicy: parallel
      replicas: 2
      selector:
        matchLabels: {a: b}
      serviceName: s
      template:
        metadata:
          labels: {a: b}
        spec:
          containers:
          - {image: 'x:1', name: c}
      updateStrategy: {type: OnDelete}
      volumeClaimTemplates:
      - metadata: {name: data}
        spec:
          accessModes: [ReadWriteOnce]
          resources:
            requests: {storage: 1Gi}
  errors: ['spec.podManagementPolicy: Invalid value: "parallel": must be ''OrderedReady'' or ''Parallel''']
- name: remove spec
  object:
    metadata: {name: example-8-0}
  errors: ['spec.selector: Required value', 'spec.template.metadata.labels: Invalid value: null: `selector` does not match template `labels`', 'spec.template.spec.containers:
      Required value']
- name: change spec.podManagementPolicy
  object:
    metadata: {name: example-8-0}
    spec:
      ordinals: {start: 1}
      persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
      podManagementPolicy: Parallel
      replicas: 2
      selector:
        matchLabels: {a: b}
      serviceName: s
      template:
        metadata:
          labels: {a: b}
        spec:
          containers:
          - {image: 'x:1', name: c}
      updateStrategy: {type: OnDelete}
      volumeClaimTemplates:
      - metadata: {name: data}
        spec:
          accessModes: [ReadWriteOnce]
          resources:
            requests: {storage: 1Gi}
  patch:
    spec: {podManagementPolicy: Parallel2}
  errors: ['spec.podManagementPolicy: Invalid value: "Parallel2": must be ''OrderedReady'' or ''Parallel''', 'spec: Forbidden: updates to statefulset spec for fields
      other than ''replicas'', ''ordinals'', ''template'', ''updateStrategy'', ''revisionHistoryLimit'', ''persistentVolumeClaimRetentionPolicy'' and ''minReadySeconds''
      are forbidden']
