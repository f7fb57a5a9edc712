- name: most fields
  object:
    metadata: {name: example-35-0}
    spec:
      distinguisherMethod: {type: ByUser}
      priorityLevelConfiguration: {name: p}
      rules:
      - nonResourceRules:
        - nonResourceURLs: [/a/*]
          verbs: ['*']
        resourceRules:
        - apiGroups: ['*']
          namespaces: [d]
          resources: [pods]
          verbs: [get]
        subjects:
        - kind: User
          user: {name: u}
        - kind: ServiceAccount
          serviceAccount: {name: '*', namespace: d}
  stored:
    metadata: {name: example-35-0, generation: 1}
    spec:
      priorityLevelConfiguration: {name: p}
      matchingPrecedence: 1000
      distinguisherMethod: {type: ByUser}
      rules:
      - subjects:
        - kind: User
          user: {name: u}
        - kind: ServiceAccount
          serviceAccount: {namespace: d, name: '*'}
        resourceRules:
        - verbs: [get]
          apiGroups: ['*']
          resources: [pods]
          namespaces: [d]
        nonResourceRules:
        - verbs: ['*']
          nonResourceURLs: [/a/*]
    status: {}
  row: {Name: example-35-0, PriorityLevel: p, MatchingPrecedence: 1000, DistinguisherMethod: ByUser, MissingPL: '?'}
- name: bad name spec.rules.0.subjects.1.serviceAccount.name
  object:
    metadata: {name: example-35-0}
    spec:
      distinguisherMethod: {type: ByUser}
      priorityLevelConfiguration: {name: p}
      rules:
      - nonResourceRules:
        - nonResourceURLs: [/a/*]
          verbs: ['*']
        resourceRules:
        - apiGroups: ['*']
          namespaces: [d]
          resources: [pods]
          verbs: [get]
        subjects:
        - kind: User
          user: {name: u}
        - kind: ServiceAccount
          serviceAccount: {name: Bad_Name!, namespace: d}
  errors: ['spec.rules[0].subjects[1].serviceAccount.name: Invalid value: "Bad_Name!": a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters,
      ''-'' or ''.'', and must start and end with an alphanumeric character (e.g. ''example.com'', regex used for validation is ''[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*'')']
- name: remove spec.rules.0.nonResourceRules.0.verbs.0
  object:
    metadata: {name: example-35-0}
    spec:
      distinguisherMethod: {type: ByUser}
      priorityLevelConfiguration: {name: p}
      rules:
      - nonResourceRules:
        - nonResourceURLs: [/a/*]
          verbs: []
        resourceRules:
        - apiGroups: ['*']
          namespaces: [d]
          resources: [pods]
          verbs: [get]
        subjects:
        - kind: User
          user: {name: u}
        - kind: ServiceAccount
          serviceAccount: {name: '*', namespace: d}
  errors: ['spec.rules[0].nonResourceRules[0].verbs: Required value: verbs must contain at least one value']
- name: remove spec.rules.0.subjects.0.kind
  object:
    metadata: {name: example-35-0}
    spec:
      distinguisherMethod: {type: ByUser}
      priorityLevelConfiguration: {name: p}
      rules:
      - nonResourceRules:
        - nonResourceURLs: [/a/*]
          verbs: ['*']
        resourceRules:
        - apiGroups: ['*']
          namespaces: [d]
          resources: [pods]
          verbs: [get]
        subjects:
        - user: {name: u}
        - kind: ServiceAccount
          serviceAccount: {name: '*', namespace: d}
  errors: ['spec.rules[0].subjects[0].kind: Unsupported value: "": supported values: "Group", "ServiceAccount", "User"']
