- name: defaults
  object:
    metadata: {name: example}
    spec:
      policyName: none
      validationActions: [Deny]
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
      validationActions: [Deny]
- name: generation
  object:
    metadata: {name: example}
    spec:
      validationActions: [Deny]
      policyName: none
  patch:
    spec: {policyName: other}
  row: {Name: example, PolicyName: other, ParamRef: <unset>}
  stored:
    metadata: {name: example, generation: 2}
    spec:
      policyName: other
      validationActions: [Deny]
- name: empty
  object:
    metadata: {name: example}
    spec: {}
  errors: ['spec.policyName: Required value', 'spec.validationActions: Required value: at least one validation action is required']
- name: empty reference
  object:
    metadata: {name: example}
    spec:
      policyName: a
      validationActions: [Deny]
      paramRef: {}
  errors: ['spec.paramRef: Required value: one of name or selector must be specified', 'spec.paramRef.parameterNotFoundAction: Required value']
- name: two references
  object:
    metadata: {name: example}
    spec:
      policyName: a
      validationActions: [Deny]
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
      validationActions: [Deny]
      matchResources:
        resourceRules:
        - apiGroups: [example.com]
          apiVersions: [v1]
          resources: [things]
          operations: [DELETE]
  row: {Name: example, PolicyName: a, ParamRef: <unset>}
  stored:
    metadata: {name: example, generation: 1}
    spec:
      policyName: a
      matchResources:
        namespaceSelector: {}
        objectSelector: {}
        resourceRules:
        - operations: [DELETE]
          apiGroups: [example.com]
          apiVersions: [v1]
          resources: [things]
          scope: '*'
        matchPolicy: Equivalent
      validationActions: [Deny]
- name: actions
  object:
    metadata: {name: example}
    spec:
      policyName: a
      validationActions: [Deny, Warn, Deny, x]
  errors: ['spec.validationActions[2]: Duplicate value: "Deny"', 'spec.validationActions[3]: Unsupported value: "x": supported values: "Audit", "Deny", "Warn"', 'spec.validationActions: Invalid value: ["Deny","Warn","Deny","x"]:
      must not contain both Deny and Warn (repeating the same validation failure information in the API response and headers serves no purpose)']
