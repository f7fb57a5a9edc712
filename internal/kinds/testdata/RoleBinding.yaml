- name: most fields
  object:
    metadata: {name: example-20-0}
    roleRef: {kind: Role, name: r}
    subjects:
    - {kind: User, name: u}
    - {kind: ServiceAccount, name: s}
  stored:
    metadata: {name: example-20-0}
    subjects:
    - {kind: User, apiGroup: rbac.authorization.k8s.io, name: u}
    - {kind: ServiceAccount, name: s}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: r}
  row: {Name: example-20-0, Role: Role/r, Users: u, Groups: '', ServiceAccounts: /s}
- name: remove subjects.1.kind
  object:
    metadata: {name: example-20-0}
    roleRef: {kind: Role, name: r}
    subjects:
    - {kind: User, name: u}
    - {name: s}
  errors: ['subjects[1].kind: Unsupported value: "": supported values: "ServiceAccount", "User", "Group"']
- name: remove roleRef.name
  object:
    metadata: {name: example-20-0}
    roleRef: {kind: Role}
    subjects:
    - {kind: User, name: u}
    - {kind: ServiceAccount, name: s}
  errors: ['roleRef.name: Required value']
- name: remove roleRef
  object:
    metadata: {name: example-20-0}
    subjects:
    - {kind: User, name: u}
    - {kind: ServiceAccount, name: s}
  errors: ['roleRef.kind: Unsupported value: "": supported values: "Role", "ClusterRole"', 'roleRef.name: Required value']
