- name: defaults
  object:
    metadata: {name: example}
    spec:
      policyName: none
      matchResources:
        excludeResourceRules:
        - apiGroups: [example.com]
          apiVersions: [v1]
          resources: [things]
          operations: [CREATE]
      paramRef: {name: p, parameterNotFoundAction: Deny}
  row: {Name: example, PolicyName: none, ParamRef: '*/p'}
  stored:
    metadata: {name: example, generation: 1}
    spec:
      policyName: none
      paramRef: {name: p, parameterNotFoundAction: Deny}
      matchResources:
        namespaceSelector: {}
        objectSelector: {}
        excludeResourceRules:
        - operations: [CREATE]
          apiGroups: [example.com]
          apiVersions: [v1]
          resources: [things]
          scope: '*'
        matchPolicy: Equivalent
- name: generation
  object:
    metadata: {name: example}
    spec: {policyName: none}
  patch:
    spec: {policyName: other}
  row: {Name: example, PolicyName: other, ParamRef: <unset>}
  stored:
    metadata: {name: example, generation: 2}
    spec: {policyName: other}
- name: empty
  object:
    metadata: {name: example}
    spec: {}
  errors: ['spec.policyName: Required value']
- name: empty reference
  object:
    metadata: {name: example}
    spec:
      policyName: a
      paramRef: {}
  errors: ['spec.paramRef: Required value: one of name or selector must be specified', 'spec.paramRef.parameterNotFoundAction: Required value']
- name: two references
  object:
    metadata: {name: example}
    spec:
      policyName: a
      paramRef:
        name: a/b
        selector: {}
        parameterNotFoundAction: x
  errors: ['spec.paramRef.name: Invalid value: "a/b": may not contain ''/''', 'spec.paramRef.name: Forbidden: name and selector are mutually exclusive', 'spec.paramRef.selector: Forbidden: name and selector
      are mutually exclusive', 'spec.paramRef.parameterNotFoundAction: Unsupported value: "x": supported values: "Deny", "Allow"']
- name: deletes
  object:
    metadata: {name: example}
    spec:
      policyName: a
      matchResources:
        resourceRules:
        - apiGroups: [example.com]
          apiVersions: [v1]
          resources: [things]
          operations: [DELETE]
  errors: ['spec.matchResources.resourceRules.operations: Unsupported value: "DELETE": supported values: "*", "CONNECT", "CREATE", "UPDATE"']
