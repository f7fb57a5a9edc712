- name: most fields
  object:
    metadata: {name: example-37-0}
    spec:
      config:
      - opaque:
          driver: a.example.com
          parameters: {a: b}
      selectors:
      - cel: {expression: device.driver == "a"}
  stored:
    metadata: {name: example-37-0, generation: 1}
    spec:
      selectors:
      - cel: {expression: device.driver == "a"}
      config:
      - opaque:
          driver: a.example.com
          parameters: {a: b}
  row: {Name: example-37-0}
- name: remove spec.config.0.opaque.driver
  object:
    metadata: {name: example-37-0}
    spec:
      config:
      - opaque:
          parameters: {a: b}
      selectors:
      - cel: {expression: device.driver == "a"}
  errors: ['spec.config[0].opaque.driver: Invalid value: "": a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, ''-'' or ''.'', and
      must start and end with an alphanumeric character (e.g. ''example.com'', regex used for validation is ''[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*'')',
    'spec.config[0].opaque.driver: Required value']
- name: remove spec.selectors.0.cel
  object:
    metadata: {name: example-37-0}
    spec:
      config:
      - opaque:
          driver: a.example.com
          parameters: {a: b}
      selectors:
      - {}
  errors: ['spec.selectors[0].cel: Required value']
- name: remove spec.config.0.opaque
  object:
    metadata: {name: example-37-0}
    spec:
      config:
      - {}
      selectors:
      - cel: {expression: device.driver == "a"}
  errors: ['spec.config[0].opaque: Required value']
