- name: most fields
  object:
    metadata: {name: example-21-0}
    roleRef: {kind: ClusterRole, name: r}
    subjects:
    - {kind: Group, name: g}
    - {kind: ServiceAccount, name: s, namespace: d}
  stored:
    metadata: {name: example-21-0}
    subjects:
    - {kind: Group, apiGroup: rbac.authorization.k8s.io, name: g}
    - {kind: ServiceAccount, name: s, namespace: d}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: r}
  row: {Name: example-21-0, Role: ClusterRole/r, Users: '', Groups: g, ServiceAccounts: d/s}
- name: wrong case subjects.0.kind
  object:
    metadata: {name: example-21-0}
    roleRef: {kind: ClusterRole, name: r}
    subjects:
    - {kind: group, name: g}
    - {kind: ServiceAccount, name: s, namespace: d}
  errors: ['subjects[0].kind: Unsupported value: "group": supported values: "ServiceAccount", "User", "Group"']
- name: wrong case subjects.1.name
  object:
    metadata: {name: example-21-0}
    roleRef: {kind: ClusterRole, name: r}
    subjects:
    - {kind: Group, name: g}
    - {kind: ServiceAccount, name: S, namespace: d}
  errors: ['subjects[1].name: Invalid value: "S": a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, ''-'' or ''.'', and must start
      and end with an alphanumeric character (e.g. ''example.com'', regex used for validation is ''[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*'')']
- name: wrong case subjects.1.kind
  object:
    metadata: {name: example-21-0}
    roleRef: {kind: ClusterRole, name: r}
    subjects:
    - {kind: Group, name: g}
    - {kind: serviceAccount, name: s, namespace: d}
  errors: ['subjects[1].kind: Unsupported value: "serviceAccount": supported values: "ServiceAccount", "User", "Group"']
