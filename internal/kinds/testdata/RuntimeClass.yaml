- name: most fields
  object:
    handler: crun
    metadata: {name: example-33-0}
    overhead:
      podFixed: {cpu: 10m}
    scheduling:
      nodeSelector: {a: b}
      tolerations:
      - {effect: NoSchedule, key: a, operator: Exists}
  stored:
    metadata: {name: example-33-0}
    handler: crun
    overhead:
      podFixed: {cpu: 10m}
    scheduling:
      nodeSelector: {a: b}
      tolerations:
      - {key: a, operator: Exists, effect: NoSchedule}
  row: {Name: example-33-0, Handler: crun}
- name: wrong case scheduling.tolerations.0.operator
  object:
    handler: crun
    metadata: {name: example-33-0}
    overhead:
      podFixed: {cpu: 10m}
    scheduling:
      nodeSelector: {a: b}
      tolerations:
      - {effect: NoSchedule, key: a, operator: exists}
  errors: ['scheduling.tolerations.tolerations[0].operator: Unsupported value: "exists": supported values: "Equal", "Exists"']
- name: wrong case handler
  object:
    handler: Crun
    metadata: {name: example-33-0}
    overhead:
      podFixed: {cpu: 10m}
    scheduling:
      nodeSelector: {a: b}
      tolerations:
      - {effect: NoSchedule, key: a, operator: Exists}
  errors: ['handler: Invalid value: "Crun": a lowercase RFC 1123 label must consist of lower case alphanumeric characters or ''-'', and must start and end with an
      alphanumeric character (e.g. ''my-name'',  or ''123-abc'', regex used for validation is ''[a-z0-9]([-a-z0-9]*[a-z0-9])?'')']
- name: change handler
  object:
    handler: crun
    metadata: {name: example-33-0}
    overhead:
      podFixed: {cpu: 10m}
    scheduling:
      nodeSelector: {a: b}
      tolerations:
      - {effect: NoSchedule, key: a, operator: Exists}
  patch: {handler: crun2}
  errors: ['handler: Invalid value: "crun2": field is immutable']
