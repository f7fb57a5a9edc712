- name: most fields
  object:
    metadata: {name: example-3-0}
    spec:
      accessModes: [ReadWriteOnce]
      capacity: {storage: 1Gi}
      claimRef: {name: a, namespace: b}
      csi:
        driver: a.example.com
        nodePublishSecretRef: {name: s, namespace: d}
        volumeHandle: h
      nodeAffinity:
        required:
          nodeSelectorTerms:
          - matchExpressions:
            - key: zone
              operator: In
              values: [a]
      persistentVolumeReclaimPolicy: Delete
      storageClassName: fast
      volumeAttributesClassName: gold
  stored:
    metadata: {name: example-3-0}
    spec:
      capacity: {storage: 1Gi}
      csi:
        driver: a.example.com
        volumeHandle: h
        nodePublishSecretRef: {name: s, namespace: d}
      accessModes: [ReadWriteOnce]
      claimRef: {namespace: b, name: a}
      persistentVolumeReclaimPolicy: Delete
      storageClassName: fast
      volumeMode: Filesystem
      nodeAffinity:
        required:
          nodeSelectorTerms:
          - matchExpressions:
            - key: zone
              operator: In
              values: [a]
      volumeAttributesClassName: gold
    status: {phase: Pending}
  row: {Name: example-3-0, Capacity: 1Gi, Access Modes: RWO, Reclaim Policy: Delete, Status: Pending, Claim: b/a, StorageClass: fast, VolumeAttributesClass: gold,
    Reason: '', VolumeMode: Filesystem}
- name: remove spec.nodeAffinity.required.nodeSelectorTerms.0.matchExpressions.0.values.0
  object:
    metadata: {name: example-3-0}
    spec:
      accessModes: [ReadWriteOnce]
      capacity: {storage: 1Gi}
      claimRef: {name: a, namespace: b}
      csi:
        driver: a.example.com
        nodePublishSecretRef: {name: s, namespace: d}
        volumeHandle: h
      nodeAffinity:
        required:
          nodeSelectorTerms:
          - matchExpressions:
            - key: zone
              operator: In
              values: []
      persistentVolumeReclaimPolicy: Delete
      storageClassName: fast
      volumeAttributesClassName: gold
  errors: ['spec.nodeAffinity.required.nodeSelectorTerms[0].matchExpressions[0].values: Required value: must be specified when `operator` is ''In'' or ''NotIn''']
- name: remove spec.csi
  object:
    metadata: {name: example-3-0}
    spec:
      accessModes: [ReadWriteOnce]
      capacity: {storage: 1Gi}
      claimRef: {name: a, namespace: b}
      nodeAffinity:
        required:
          nodeSelectorTerms:
          - matchExpressions:
            - key: zone
              operator: In
              values: [a]
      persistentVolumeReclaimPolicy: Delete
      storageClassName: fast
      volumeAttributesClassName: gold
  errors: ['spec.csi: Required value: has to be specified when using volumeAttributesClassName', 'spec: Required value: must specify a volume type']
- name: remove spec.accessModes
  object:
    metadata: {name: example-3-0}
    spec:
      capacity: {storage: 1Gi}
      claimRef: {name: a, namespace: b}
      csi:
        driver: a.example.com
        nodePublishSecretRef: {name: s, namespace: d}
        volumeHandle: h
      nodeAffinity:
        required:
          nodeSelectorTerms:
          - matchExpressions:
            - key: zone
              operator: In
              values: [a]
      persistentVolumeReclaimPolicy: Delete
      storageClassName: fast
      volumeAttributesClassName: gold
  errors: ['spec.accessModes: Required value']
- name: change spec.csi.driver
  object:
    metadata: {name: example-3-0}
    spec:
      accessModes: [ReadWriteOnce]
      capacity: {storage: 1Gi}
      claimRef: {name: a, namespace: b}
      csi:
        driver: a.example.com
        nodePublishSecretRef: {name: s, namespace: d}
        volumeHandle: h
      nodeAffinity:
        required:
          nodeSelectorTerms:
          - matchExpressions:
            - key: zone
              operator: In
              values: [a]
      persistentVolumeReclaimPolicy: Delete
      storageClassName: fast
      volumeAttributesClassName: gold
  patch:
    spec:
      csi: {driver: a.example.com2}
  errors: ['spec.persistentvolumesource: Forbidden: spec.persistentvolumesource is immutable after creation']
- name: most fields
  object:
    metadata: {name: example-4-0}
    spec:
      accessModes: [ReadWriteMany]
      capacity: {storage: 1Gi}
      iscsi:
        chapAuthSession: true
        iqn: iqn.2001-04.com.example:x
        lun: 1
        secretRef: {name: s}
        targetPortal: a
      persistentVolumeReclaimPolicy: Recycle
  stored:
    metadata: {name: example-4-0}
    spec:
      capacity: {storage: 1Gi}
      iscsi:
        targetPortal: a
        iqn: iqn.2001-04.com.example:x
        lun: 1
        iscsiInterface: default
        chapAuthSession: true
        secretRef: {name: s}
      accessModes: [ReadWriteMany]
      persistentVolumeReclaimPolicy: Recycle
      volumeMode: Filesystem
    status: {phase: Pending}
  warnings: ['spec.persistentVolumeReclaimPolicy: The Recycle reclaim policy is deprecated. Instead, the recommended approach is to use dynamic provisioning.']
  row: {Name: example-4-0, Capacity: 1Gi, Access Modes: RWX, Reclaim Policy: Recycle, Status: Pending, Claim: '', StorageClass: '', VolumeAttributesClass: <unset>,
    Reason: '', VolumeMode: Filesystem}
- name: remove spec
  object:
    metadata: {name: example-4-0}
  errors: ['spec.accessModes: Required value', 'spec.capacity: Required value', 'spec.capacity: Unsupported value: null: supported values: "storage"', 'spec: Required
      value: must specify a volume type']
- name: remove spec.iscsi.targetPortal
  object:
    metadata: {name: example-4-0}
    spec:
      accessModes: [ReadWriteMany]
      capacity: {storage: 1Gi}
      iscsi:
        chapAuthSession: true
        iqn: iqn.2001-04.com.example:x
        lun: 1
        secretRef: {name: s}
      persistentVolumeReclaimPolicy: Recycle
  errors: ['spec.iscsi.targetPortal: Required value']
- name: wrong case spec.accessModes.0
  object:
    metadata: {name: example-4-0}
    spec:
      accessModes: [readWriteMany]
      capacity: {storage: 1Gi}
      iscsi:
        chapAuthSession: true
        iqn: iqn.2001-04.com.example:x
        lun: 1
        secretRef: {name: s}
        targetPortal: a
      persistentVolumeReclaimPolicy: Recycle
  errors: ['spec.accessModes: Unsupported value: "readWriteMany": supported values: "ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod"']
- name: change spec.iscsi.iqn
  object:
    metadata: {name: example-4-0}
    spec:
      accessModes: [ReadWriteMany]
      capacity: {storage: 1Gi}
      iscsi:
        chapAuthSession: true
        iqn: iqn.2001-04.com.example:x
        lun: 1
        secretRef: {name: s}
        targetPortal: a
      persistentVolumeReclaimPolicy: Recycle
  patch:
    spec:
      iscsi: {iqn: 'iqn.2001-04.com.example:x2'}
  errors: ['spec.persistentvolumesource: Forbidden: spec.persistentvolumesource is immutable after creation']
