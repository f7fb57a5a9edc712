- name: most fields
  object:
    metadata: {name: example-18-0}
    rules:
    - apiGroups: ['']
      resourceNames: [a]
      resources: [pods]
      verbs: [get]
  stored:
    metadata: {name: example-18-0}
    rules:
    - verbs: [get]
      apiGroups: ['']
      resources: [pods]
      resourceNames: [a]
  row: {Name: example-18-0}
- name: remove rules.0.verbs.0
  object:
    metadata: {name: example-18-0}
    rules:
    - apiGroups: ['']
      resourceNames: [a]
      resources: [pods]
      verbs: []
  errors: ['rules[0].verbs: Required value: verbs must contain at least one value']
- name: remove rules.0.resources
  object:
    metadata: {name: example-18-0}
    rules:
    - apiGroups: ['']
      resourceNames: [a]
      verbs: [get]
  errors: ['rules[0].resources: Required value: resource rules must supply at least one resource']
- name: remove rules.0.apiGroups
  object:
    metadata: {name: example-18-0}
    rules:
    - resourceNames: [a]
      resources: [pods]
      verbs: [get]
  errors: ['rules[0].apiGroups: Required value: resource rules must supply at least one api group']
