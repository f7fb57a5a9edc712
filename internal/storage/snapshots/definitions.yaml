apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: volumesnapshots.snapshot.storage.k8s.io
  annotations: {api-approved.kubernetes.io: "https://github.com/kubernetes-csi/external-snapshotter/pull/814"}
spec:
  group: snapshot.storage.k8s.io
  scope: Namespaced
  names: {kind: VolumeSnapshot, plural: volumesnapshots, shortNames: [vs]}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: ReadyToUse, type: boolean, jsonPath: .status.readyToUse}
    - {name: SourcePVC, type: string, jsonPath: .spec.source.persistentVolumeClaimName}
    - {name: SourceSnapshotContent, type: string, jsonPath: .spec.source.volumeSnapshotContentName}
    - {name: RestoreSize, type: string, jsonPath: .status.restoreSize}
    - {name: SnapshotClass, type: string, jsonPath: .spec.volumeSnapshotClassName}
    - {name: SnapshotContent, type: string, jsonPath: .status.boundVolumeSnapshotContentName}
    - {name: CreationTime, type: date, jsonPath: .status.creationTime}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: Asks for a copy of a claim's volume as it is now. A new claim can name it as its dataSource.
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [source]
            properties:
              source:
                description: The claim to copy, or a VolumeSnapshotContent that exists already.
                type: object
                properties:
                  persistentVolumeClaimName: {type: string}
                  volumeSnapshotContentName: {type: string}
                x-kubernetes-validations:
                - rule: has(self.persistentVolumeClaimName) != has(self.volumeSnapshotContentName)
                  message: give either persistentVolumeClaimName or volumeSnapshotContentName
                - {rule: self == oldSelf, message: the source is immutable}
              volumeSnapshotClassName:
                description: If left out, the default class of the volume's driver.
                type: string
                minLength: 1
          status:
            type: object
            properties:
              boundVolumeSnapshotContentName: {type: string}
              creationTime: {type: string, format: date-time, description: When the copy was cut.}
              readyToUse: {type: boolean, description: Whether it can be restored.}
              restoreSize:
                description: The least that a claim must ask for to restore it.
                x-kubernetes-int-or-string: true
              volumeGroupSnapshotName: {type: string}
              error:
                type: object
                properties:
                  message: {type: string}
                  time: {type: string, format: date-time}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: volumesnapshotcontents.snapshot.storage.k8s.io
  annotations: {api-approved.kubernetes.io: "https://github.com/kubernetes-csi/external-snapshotter/pull/955"}
spec:
  group: snapshot.storage.k8s.io
  scope: Cluster
  names: {kind: VolumeSnapshotContent, plural: volumesnapshotcontents, shortNames: [vsc, vscs]}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: ReadyToUse, type: boolean, jsonPath: .status.readyToUse}
    - {name: RestoreSize, type: integer, jsonPath: .status.restoreSize}
    - {name: DeletionPolicy, type: string, jsonPath: .spec.deletionPolicy}
    - {name: Driver, type: string, jsonPath: .spec.driver}
    - {name: VolumeSnapshotClass, type: string, jsonPath: .spec.volumeSnapshotClassName}
    - {name: VolumeSnapshot, type: string, jsonPath: .spec.volumeSnapshotRef.name}
    - {name: VolumeSnapshotNamespace, type: string, jsonPath: .spec.volumeSnapshotRef.namespace}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: A copy that a driver holds. It is to a VolumeSnapshot what a volume is to a claim.
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [deletionPolicy, driver, source, volumeSnapshotRef]
            x-kubernetes-validations:
            - rule: "!has(oldSelf.sourceVolumeMode) || has(self.sourceVolumeMode) && self.sourceVolumeMode == oldSelf.sourceVolumeMode"
              message: sourceVolumeMode is immutable
            properties:
              deletionPolicy: {type: string, enum: [Delete, Retain], description: What becomes of the copy when its VolumeSnapshot goes.}
              driver: {type: string}
              source:
                description: The driver's name for the volume to copy, or for a copy that it has already.
                type: object
                properties:
                  volumeHandle: {type: string}
                  snapshotHandle: {type: string}
                x-kubernetes-validations:
                - {rule: has(self.volumeHandle) != has(self.snapshotHandle), message: give either volumeHandle or snapshotHandle}
                - {rule: self == oldSelf, message: the source is immutable}
              sourceVolumeMode: {type: string}
              volumeSnapshotClassName: {type: string}
              volumeSnapshotRef:
                description: The VolumeSnapshot that it is for.
                type: object
                x-kubernetes-map-type: atomic
                required: [name, namespace]
                properties:
                  apiVersion: {type: string}
                  kind: {type: string}
                  namespace: {type: string}
                  name: {type: string}
                  uid: {type: string}
                  resourceVersion: {type: string}
                  fieldPath: {type: string}
          status:
            type: object
            properties:
              creationTime: {type: integer, format: int64, description: "When the copy was cut, in nanoseconds since 1970."}
              readyToUse: {type: boolean}
              restoreSize: {type: integer, format: int64, minimum: 0, description: In bytes.}
              snapshotHandle: {type: string}
              volumeGroupSnapshotHandle: {type: string}
              error:
                type: object
                properties:
                  message: {type: string}
                  time: {type: string, format: date-time}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: volumesnapshotclasses.snapshot.storage.k8s.io
  annotations: {api-approved.kubernetes.io: "https://github.com/kubernetes-csi/external-snapshotter/pull/814"}
spec:
  group: snapshot.storage.k8s.io
  scope: Cluster
  names: {kind: VolumeSnapshotClass, plural: volumesnapshotclasses, shortNames: [vsclass, vsclasses]}
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - {name: Driver, type: string, jsonPath: .driver}
    - {name: DeletionPolicy, type: string, jsonPath: .deletionPolicy}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: Says which driver makes a snapshot, and how.
        type: object
        required: [deletionPolicy, driver]
        properties:
          deletionPolicy: {type: string, enum: [Delete, Retain]}
          driver: {type: string}
          parameters: {type: object, additionalProperties: {type: string}}
