- name: most fields
  object:
    capacity: 1Gi
    metadata: {name: example-29-0}
    nodeTopology:
      matchLabels: {a: b}
    storageClassName: fast
  stored:
    metadata: {name: example-29-0}
    nodeTopology:
      matchLabels: {a: b}
    storageClassName: fast
    capacity: 1Gi
  row: {Name: example-29-0}
- name: wrong case storageClassName
  object:
    capacity: 1Gi
    metadata: {name: example-29-0}
    nodeTopology:
      matchLabels: {a: b}
    storageClassName: Fast
  errors: ['storageClassName: Invalid value: "Fast": a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, ''-'' or ''.'', and must start
      and end with an alphanumeric character (e.g. ''example.com'', regex used for validation is ''[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*'')']
- name: remove storageClassName
  object:
    capacity: 1Gi
    metadata: {name: example-29-0}
    nodeTopology:
      matchLabels: {a: b}
  errors: ['storageClassName: Invalid value: "": a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, ''-'' or ''.'', and must start
      and end with an alphanumeric character (e.g. ''example.com'', regex used for validation is ''[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*'')']
- name: change nodeTopology.matchLabels.a
  object:
    capacity: 1Gi
    metadata: {name: example-29-0}
    nodeTopology:
      matchLabels: {a: b}
    storageClassName: fast
  patch:
    nodeTopology:
      matchLabels: {a: b2}
  errors: ['nodeTopology: Invalid value: {"matchLabels":{"a":"b2"}}: field is immutable']
