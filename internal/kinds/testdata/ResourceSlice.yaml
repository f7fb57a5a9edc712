- name: most fields
  object:
    metadata: {name: example-40-0}
    spec:
      devices:
      - attributes:
          example.com/v: {version: 1.2.3}
          model: {string: x}
        capacity:
          memory: {value: 1Gi}
        name: d
      driver: a.example.com
      nodeName: n1
      pool: {generation: 1, name: p, resourceSliceCount: 1}
  stored:
    metadata: {name: example-40-0, generation: 1}
    spec:
      driver: a.example.com
      pool: {name: p, generation: 1, resourceSliceCount: 1}
      nodeName: n1
      devices:
      - name: d
        attributes:
          example.com/v: {version: 1.2.3}
          model: {string: x}
        capacity:
          memory: {value: 1Gi}
  row: {Name: example-40-0, Node: n1, Driver: a.example.com, Pool: p}
- name: remove spec.pool
  object:
    metadata: {name: example-40-0}
    spec:
      devices:
      - attributes:
          example.com/v: {version: 1.2.3}
          model: {string: x}
        capacity:
          memory: {value: 1Gi}
        name: d
      driver: a.example.com
      nodeName: n1
  errors: ['spec.pool.name: Required value', 'spec.pool.resourceSliceCount: Invalid value: 0: must be greater than zero']
- name: remove spec
  object:
    metadata: {name: example-40-0}
  errors: ['spec.driver: Invalid value: "": a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, ''-'' or ''.'', and must start and
      end with an alphanumeric character (e.g. ''example.com'', regex used for validation is ''[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*'')',
    'spec.driver: Required value', 'spec.pool.name: Required value', 'spec.pool.resourceSliceCount: Invalid value: 0: must be greater than zero', 'spec: Required
      value: exactly one of `nodeName`, `nodeSelector`, `allNodes`, `perDeviceNodeSelection` is required']
- name: negative spec.pool.resourceSliceCount
  object:
    metadata: {name: example-40-0}
    spec:
      devices:
      - attributes:
          example.com/v: {version: 1.2.3}
          model: {string: x}
        capacity:
          memory: {value: 1Gi}
        name: d
      driver: a.example.com
      nodeName: n1
      pool: {generation: 1, name: p, resourceSliceCount: -1}
  errors: ['spec.pool.resourceSliceCount: Invalid value: -1: must be greater than zero']
- name: change spec.driver
  object:
    metadata: {name: example-40-0}
    spec:
      devices:
      - attributes:
          example.com/v: {version: 1.2.3}
          model: {string: x}
        capacity:
          memory: {value: 1Gi}
        name: d
      driver: a.example.com
      nodeName: n1
      pool: {generation: 1, name: p, resourceSliceCount: 1}
  patch:
    spec: {driver: a.example.com2}
  errors: ['spec.driver: Invalid value: "a.example.com2": field is immutable']
