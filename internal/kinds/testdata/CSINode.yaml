- name: most fields
  object:
    metadata: {name: example-28-0}
    spec:
      drivers:
      - allocatable: {count: 3}
        name: a.example.com
        nodeID: id
        topologyKeys: [zone]
  stored:
    metadata: {name: example-28-0}
    spec:
      drivers:
      - name: a.example.com
        nodeID: id
        topologyKeys: [zone]
        allocatable: {count: 3}
  row: {Name: example-28-0, Drivers: 1}
- name: duplicate item spec.drivers.0.topologyKeys
  object:
    metadata: {name: example-28-0}
    spec:
      drivers:
      - allocatable: {count: 3}
        name: a.example.com
        nodeID: id
        topologyKeys: [zone, zone]
  errors: ['spec.drivers[0]: Duplicate value: "zone"']
- name: negative spec.drivers.0.allocatable.count
  object:
    metadata: {name: example-28-0}
    spec:
      drivers:
      - allocatable: {count: -1}
        name: a.example.com
        nodeID: id
        topologyKeys: [zone]
  errors: ['spec.drivers[0].allocatable.count: Invalid value: -1: must be greater than or equal to 0']
- name: remove spec.drivers.0.name
  object:
    metadata: {name: example-28-0}
    spec:
      drivers:
      - allocatable: {count: 3}
        nodeID: id
        topologyKeys: [zone]
  errors: ['spec.drivers[0].name: Invalid value: "": a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, ''-'' or ''.'', and must start
      and end with an alphanumeric character (e.g. ''example.com'', regex used for validation is ''[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*'')',
    'spec.drivers[0].name: Required value']
