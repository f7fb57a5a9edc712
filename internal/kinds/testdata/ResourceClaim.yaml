- name: most fields
  object:
    metadata: {name: example-38-0}
    spec:
      devices:
        config:
        - opaque:
            driver: a.example.com
            parameters: {a: b}
          requests: [a]
        constraints:
        - matchAttribute: example.com/numa
          requests: [a, b/x]
        requests:
        - exactly: {count: 2, deviceClassName: c}
          name: a
        - firstAvailable:
          - {allocationMode: All, deviceClassName: c, name: x}
          name: b
  stored:
    metadata: {name: example-38-0}
    spec:
      devices:
        requests:
        - name: a
          exactly: {deviceClassName: c, allocationMode: ExactCount, count: 2}
        - name: b
          firstAvailable:
          - {name: x, deviceClassName: c, allocationMode: All}
        constraints:
        - requests: [a, b/x]
          matchAttribute: example.com/numa
        config:
        - requests: [a]
          opaque:
            driver: a.example.com
            parameters: {a: b}
    status: {}
  row: {Name: example-38-0, State: pending}
- name: wrong case spec.devices.requests.1.firstAvailable.0.deviceClassName
  object:
    metadata: {name: example-38-0}
    spec:
      devices:
        config:
        - opaque:
            driver: a.example.com
            parameters: {a: b}
          requests: [a]
        constraints:
        - matchAttribute: example.com/numa
          requests: [a, b/x]
        requests:
        - exactly: {count: 2, deviceClassName: c}
          name: a
        - firstAvailable:
          - {allocationMode: All, deviceClassName: C, name: x}
          name: b
  errors: ['spec.devices.requests[1].firstAvailable[0].deviceClassName: Invalid value: "C": a lowercase RFC 1123 subdomain must consist of lower case alphanumeric
      characters, ''-'' or ''.'', and must start and end with an alphanumeric character (e.g. ''example.com'', regex used for validation is ''[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*'')']
- name: remove spec.devices.requests.1.firstAvailable.0.name
  object:
    metadata: {name: example-38-0}
    spec:
      devices:
        config:
        - opaque:
            driver: a.example.com
            parameters: {a: b}
          requests: [a]
        constraints:
        - matchAttribute: example.com/numa
          requests: [a, b/x]
        requests:
        - exactly: {count: 2, deviceClassName: c}
          name: a
        - firstAvailable:
          - {allocationMode: All, deviceClassName: c}
          name: b
  errors: ['spec.devices.constraints[0].requests[1]: Invalid value: "b/x": must be the name of a request in the claim or the name of a request and a subrequest separated
      by ''/''', 'spec.devices.requests[1].firstAvailable[0].name: Invalid value: "": a lowercase RFC 1123 label must consist of lower case alphanumeric characters
      or ''-'', and must start and end with an alphanumeric character (e.g. ''my-name'',  or ''123-abc'', regex used for validation is ''[a-z0-9]([-a-z0-9]*[a-z0-9])?'')']
- name: remove spec.devices.requests.0
  object:
    metadata: {name: example-38-0}
    spec:
      devices:
        config:
        - opaque:
            driver: a.example.com
            parameters: {a: b}
          requests: [a]
        constraints:
        - matchAttribute: example.com/numa
          requests: [a, b/x]
        requests:
        - firstAvailable:
          - {allocationMode: All, deviceClassName: c, name: x}
          name: b
  errors: ['spec.devices.config[0].requests[0]: Invalid value: "a": must be the name of a request in the claim or the name of a request and a subrequest separated
      by ''/''', 'spec.devices.constraints[0].requests[0]: Invalid value: "a": must be the name of a request in the claim or the name of a request and a subrequest
      separated by ''/''']
