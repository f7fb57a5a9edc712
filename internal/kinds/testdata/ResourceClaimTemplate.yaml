- name: most fields
  object:
    metadata: {name: example-39-0}
    spec:
      metadata:
        labels: {a: b}
      spec:
        devices:
          requests:
          - exactly: {deviceClassName: c}
            name: a
  stored:
    metadata: {name: example-39-0}
    spec:
      metadata:
        labels: {a: b}
      spec:
        devices:
          requests:
          - name: a
            exactly: {deviceClassName: c, allocationMode: ExactCount, count: 1}
  row: {Name: example-39-0}
- name: remove spec.spec.devices.requests.0.exactly
  object:
    metadata: {name: example-39-0}
    spec:
      metadata:
        labels: {a: b}
      spec:
        devices:
          requests:
          - {name: a}
  errors: ['spec.spec.devices.requests[0]: Required value: exactly one of `exactly` or `firstAvailable` is required']
- name: duplicate item spec.spec.devices.requests
  object:
    metadata: {name: example-39-0}
    spec:
      metadata:
        labels: {a: b}
      spec:
        devices:
          requests:
          - exactly: {deviceClassName: c}
            name: a
          - exactly: {deviceClassName: c}
            name: a
  errors: ['spec.spec.devices.requests[1].name: Duplicate value: "a"']
- name: remove spec.spec.devices.requests.0.name
  object:
    metadata: {name: example-39-0}
    spec:
      metadata:
        labels: {a: b}
      spec:
        devices:
          requests:
          - exactly: {deviceClassName: c}
  errors: ['spec.spec.devices.requests[0].name: Invalid value: "": a lowercase RFC 1123 label must consist of lower case alphanumeric characters or ''-'', and must
      start and end with an alphanumeric character (e.g. ''my-name'',  or ''123-abc'', regex used for validation is ''[a-z0-9]([-a-z0-9]*[a-z0-9])?'')']
