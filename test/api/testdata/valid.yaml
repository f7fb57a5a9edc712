# Valid objects for generated writes to start from, besides those in internal/kinds/testdata.
APIService:
  metadata: {name: v1.weather.test}
  spec: {group: weather.test, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: weather}}
CustomResourceDefinition:
  metadata: {name: storms.weather.test}
  spec:
    group: weather.test
    scope: Cluster
    names: {kind: Storm, plural: storms}
    versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}, scale: {specReplicasPath: .spec.force, statusReplicasPath: .status.force}}
      additionalPrinterColumns: [{name: Force, type: integer, jsonPath: .spec.force}]
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-validations: [{rule: self.force < 13}]
              properties:
                force: {type: integer, default: 1, enum: [1, 2], maximum: 12}
                path: {type: array, x-kubernetes-list-type: set, items: {type: string}}
                notes: {type: object, additionalProperties: {type: string}}
EndpointSlice:
  metadata: {name: web}
  addressType: IPv4
  ports: [{name: http, port: 80}]
  endpoints: [{addresses: [10.0.0.1], conditions: {ready: true}, hints: {forZones: [{name: a}]}, targetRef: {kind: Pod, name: web}}]
Event:
  metadata: {name: web.1}
  involvedObject: {kind: Pod, namespace: default, name: web}
  reason: Started
  type: Normal
  count: 2
  firstTimestamp: "2030-01-01T00:00:00Z"
IPAddress:
  metadata: {name: 10.1.1.1}
  spec: {parentRef: {resource: services, namespace: default, name: web}}
Lease:
  metadata: {name: leader}
  spec: {holderIdentity: me, leaseDurationSeconds: 15, renewTime: "2030-01-01T00:00:00.000001Z"}
Node:
  metadata: {name: worker}
  spec: {podCIDR: 10.244.1.0/24, taints: [{key: a, effect: NoSchedule}]}
  status:
    capacity: {cpu: "0.5", memory: 1Gi}
    conditions: [{type: Ready, status: "True"}]
    addresses: [{type: InternalIP, address: 10.0.0.1}]
ReplicaSet:
  metadata: {name: web}
  spec:
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec:
        volumes: [{name: scratch, emptyDir: {sizeLimit: 0.5Gi}}]
        containers:
        - name: app
          image: app:1
          ports: [{containerPort: 80}]
          readinessProbe: {httpGet: {port: 80}}
          resources: {limits: {cpu: "1"}}
          volumeMounts: [{name: scratch, mountPath: /tmp}]
