- name: most fields
  object:
    metadata: {name: example-1-0}
    spec:
      limits:
      - default: {memory: 1Gi}
        max: {cpu: '2'}
        maxLimitRequestRatio: {cpu: '4'}
        min: {cpu: 100m, memory: 1Mi}
        type: Container
      - max: {cpu: '4'}
        type: Pod
      - min: {storage: 1Gi}
        type: PersistentVolumeClaim
  stored:
    metadata: {name: example-1-0}
    spec:
      limits:
      - type: Container
        max: {cpu: '2'}
        min: {cpu: 100m, memory: 1Mi}
        default: {cpu: '2', memory: 1Gi}
        defaultRequest: {cpu: '2', memory: 1Gi}
        maxLimitRequestRatio: {cpu: '4'}
      - type: Pod
        max: {cpu: '4'}
      - type: PersistentVolumeClaim
        min: {storage: 1Gi}
  row: {Name: example-1-0}
- name: remove spec.limits.2.type
  object:
    metadata: {name: example-1-0}
    spec:
      limits:
      - default: {memory: 1Gi}
        max: {cpu: '2'}
        maxLimitRequestRatio: {cpu: '4'}
        min: {cpu: 100m, memory: 1Mi}
        type: Container
      - max: {cpu: '4'}
        type: Pod
      - min: {storage: 1Gi}
  errors: ['spec.limits[2].type: Invalid value: "": name part must be non-empty', 'spec.limits[2].type: Invalid value: "": name part must consist of alphanumeric
      characters, ''-'', ''_'' or ''.'', and must start and end with an alphanumeric character (e.g. ''MyName'',  or ''my.name'',  or ''123-abc'', regex used for
      validation is ''([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]'')']
- name: wrong case spec.limits.2.type
  object:
    metadata: {name: example-1-0}
    spec:
      limits:
      - default: {memory: 1Gi}
        max: {cpu: '2'}
        maxLimitRequestRatio: {cpu: '4'}
        min: {cpu: 100m, memory: 1Mi}
        type: Container
      - max: {cpu: '4'}
        type: Pod
      - min: {storage: 1Gi}
        type: persistentVolumeClaim
  errors: ['spec.limits[2].type: Invalid value: "persistentVolumeClaim": must be a standard limit type or fully qualified']
- name: wrong case spec.limits.0.type
  object:
    metadata: {name: example-1-0}
    spec:
      limits:
      - default: {memory: 1Gi}
        max: {cpu: '2'}
        maxLimitRequestRatio: {cpu: '4'}
        min: {cpu: 100m, memory: 1Mi}
        type: container
      - max: {cpu: '4'}
        type: Pod
      - min: {storage: 1Gi}
        type: PersistentVolumeClaim
  errors: ['spec.limits[0].type: Invalid value: "container": must be a standard limit type or fully qualified']
