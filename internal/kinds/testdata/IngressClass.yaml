- name: most fields
  object:
    metadata: {name: example-23-0}
    spec:
      controller: example.com/c
      parameters: {apiGroup: example.com, kind: P, name: p, namespace: d, scope: Namespace}
  stored:
    metadata: {name: example-23-0, generation: 1}
    spec:
      controller: example.com/c
      parameters: {apiGroup: example.com, kind: P, name: p, scope: Namespace, namespace: d}
  row: {Name: example-23-0, Controller: example.com/c, Parameters: P.example.com/p}
- name: remove spec
  object:
    metadata: {name: example-23-0}
  errors: ['spec.controller: Required value']
- name: wrong case spec.parameters.scope
  object:
    metadata: {name: example-23-0}
    spec:
      controller: example.com/c
      parameters: {apiGroup: example.com, kind: P, name: p, namespace: d, scope: namespace}
  errors: ['spec.parameters.scope: Unsupported value: "namespace": supported values: "Cluster", "Namespace"']
- name: wrong case spec.parameters.apiGroup
  object:
    metadata: {name: example-23-0}
    spec:
      controller: example.com/c
      parameters: {apiGroup: Example.com, kind: P, name: p, namespace: d, scope: Namespace}
  errors: ['spec.parameters.apiGroup: Invalid value: "Example.com": a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, ''-'' or ''.'',
      and must start and end with an alphanumeric character (e.g. ''example.com'', regex used for validation is ''[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*'')']
- name: change spec.controller
  object:
    metadata: {name: example-23-0}
    spec:
      controller: example.com/c
      parameters: {apiGroup: example.com, kind: P, name: p, namespace: d, scope: Namespace}
  patch:
    spec: {controller: example.com/c2}
  errors: ['spec.controller: Invalid value: "example.com/c2": field is immutable']
