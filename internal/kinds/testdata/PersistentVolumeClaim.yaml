- name: most fields
  object:
    metadata: {name: example-5-0}
    spec:
      accessModes: [ReadWriteOnce]
      dataSource: {kind: PersistentVolumeClaim, name: other}
      resources:
        requests: {storage: 1Gi}
      selector:
        matchLabels: {a: b}
      storageClassName: fast
      volumeName: v
  stored:
    metadata: {name: example-5-0}
    spec:
      accessModes: [ReadWriteOnce]
      selector:
        matchLabels: {a: b}
      resources:
        requests: {storage: 1Gi}
      volumeName: v
      storageClassName: fast
      volumeMode: Filesystem
      dataSource: {apiGroup: null, kind: PersistentVolumeClaim, name: other}
      dataSourceRef: {apiGroup: null, kind: PersistentVolumeClaim, name: other}
    status: {phase: Pending}
  row: {Name: example-5-0, Status: Pending, Volume: v, Capacity: '0', Access Modes: '', StorageClass: fast, VolumeAttributesClass: <unset>, VolumeMode: Filesystem}
- name: remove spec.dataSource.name
  object:
    metadata: {name: example-5-0}
    spec:
      accessModes: [ReadWriteOnce]
      dataSource: {kind: PersistentVolumeClaim}
      resources:
        requests: {storage: 1Gi}
      selector:
        matchLabels: {a: b}
      storageClassName: fast
      volumeName: v
  errors: ['spec.dataSource.name: Required value', 'spec.dataSourceRef.name: Required value']
- name: remove spec.resources
  object:
    metadata: {name: example-5-0}
    spec:
      accessModes: [ReadWriteOnce]
      dataSource: {kind: PersistentVolumeClaim, name: other}
      selector:
        matchLabels: {a: b}
      storageClassName: fast
      volumeName: v
  errors: ['spec.resources[storage]: Required value']
- name: remove spec.accessModes.0
  object:
    metadata: {name: example-5-0}
    spec:
      accessModes: []
      dataSource: {kind: PersistentVolumeClaim, name: other}
      resources:
        requests: {storage: 1Gi}
      selector:
        matchLabels: {a: b}
      storageClassName: fast
      volumeName: v
  errors: ['spec.accessModes: Required value: at least 1 access mode is required']
- name: change spec.dataSource.kind
  object:
    metadata: {name: example-5-0}
    spec:
      accessModes: [ReadWriteOnce]
      dataSource: {kind: PersistentVolumeClaim, name: other}
      resources:
        requests: {storage: 1Gi}
      selector:
        matchLabels: {a: b}
      storageClassName: fast
      volumeName: v
  patch:
    spec:
      dataSource: {kind: PersistentVolumeClaim2}
  errors: ['spec.dataSource: Invalid value: "PersistentVolumeClaim2": must be ''PersistentVolumeClaim'' when referencing the default apiGroup', 'spec: Forbidden:
      spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims', 'spec: Invalid value: {}: must match dataSourceRef']
