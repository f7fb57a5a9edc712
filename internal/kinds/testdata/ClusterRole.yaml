- name: most fields
  object:
    aggregationRule:
      clusterRoleSelectors:
      - matchLabels: {a: b}
    metadata: {name: example-19-0}
    rules:
    - nonResourceURLs: [/x]
      verbs: [get]
  stored:
    metadata: {name: example-19-0}
    rules:
    - verbs: [get]
      nonResourceURLs: [/x]
    aggregationRule:
      clusterRoleSelectors:
      - matchLabels: {a: b}
  row: {Name: example-19-0}
- name: remove rules.0.verbs
  object:
    aggregationRule:
      clusterRoleSelectors:
      - matchLabels: {a: b}
    metadata: {name: example-19-0}
    rules:
    - nonResourceURLs: [/x]
  errors: ['rules[0].verbs: Required value: verbs must contain at least one value']
- name: remove rules.0.nonResourceURLs
  object:
    aggregationRule:
      clusterRoleSelectors:
      - matchLabels: {a: b}
    metadata: {name: example-19-0}
    rules:
    - verbs: [get]
  errors: ['rules[0].apiGroups: Required value: resource rules must supply at least one api group', 'rules[0].resources: Required value: resource rules must supply
      at least one resource']
- name: remove rules.0.verbs.0
  object:
    aggregationRule:
      clusterRoleSelectors:
      - matchLabels: {a: b}
    metadata: {name: example-19-0}
    rules:
    - nonResourceURLs: [/x]
      verbs: []
  errors: ['rules[0].verbs: Required value: verbs must contain at least one value']
