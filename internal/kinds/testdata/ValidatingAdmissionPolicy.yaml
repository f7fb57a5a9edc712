- name: defaults
  object:
    metadata: {name: example}
    spec:
      matchConstraints:
        resourceRules:
        - apiGroups: [example.com]
          apiVersions: [v1]
          resources: [things]
          operations: [CREATE]
      paramKind: {apiVersion: v1, kind: ConfigMap}
      validations:
      - {expression: params != null}
    status: {observedGeneration: 3}
  row: {Name: example, Validations: 1, ParamKind: v1/ConfigMap}
  stored:
    metadata: {name: example, generation: 1}
    spec:
      paramKind: {apiVersion: v1, kind: ConfigMap}
      matchConstraints:
        namespaceSelector: {}
        objectSelector: {}
        resourceRules:
        - operations: [CREATE]
          apiGroups: [example.com]
          apiVersions: [v1]
          resources: [things]
          scope: '*'
        matchPolicy: Equivalent
      validations:
      - {expression: params != null}
      failurePolicy: Fail
- name: generation
  object:
    metadata: {name: example}
    spec:
      matchConstraints:
        resourceRules:
        - apiGroups: [example.com]
          apiVersions: [v1]
          resources: [things]
          operations: [CREATE]
      validations:
      - {expression: 'true'}
  patch:
    spec: {failurePolicy: Ignore}
  row: {Name: example, Validations: 1, ParamKind: <unset>}
  stored:
    metadata: {name: example, generation: 2}
    spec:
      matchConstraints:
        namespaceSelector: {}
        objectSelector: {}
        resourceRules:
        - operations: [CREATE]
          apiGroups: [example.com]
          apiVersions: [v1]
          resources: [things]
          scope: '*'
        matchPolicy: Equivalent
      validations:
      - {expression: 'true'}
      failurePolicy: Ignore
- name: empty
  object:
    metadata: {name: example}
    spec: {}
  errors: ['spec.matchConstraints: Required value', 'spec.validations: Required value: validations or auditAnnotations must contain at least one item', 'spec.auditAnnotations: Required value: validations
      or auditAnnotations must contain at least one item']
- name: empty parts
  object:
    metadata: {name: example}
    spec:
      matchConstraints: {}
      paramKind: {}
      validations:
      - {}
      variables:
      - {}
      auditAnnotations:
      - {key: a}
  errors: ['spec.paramKind.apiVersion: Required value', 'spec.paramKind.kind: Required value', 'spec.matchConstraints.resourceRules: Required value', 'spec.variables[0].name: Required value: name is not
      specified', 'spec.variables[0].expression: Required value: expression is not specified', 'spec.validations[0].expression: Required value: expression is not specified', 'spec.auditAnnotations[0].valueExpression:
      Required value: valueExpression is not specified']
- name: scope
  object:
    metadata: {name: example}
    spec:
      paramKind: {apiVersion: a/, kind: A}
      failurePolicy: x
      matchConstraints:
        matchPolicy: x
        resourceRules:
        - resourceNames: [a, a, b/c]
      matchConditions:
      - {name: a, expression: variables.a}
      validations:
      - {expression: 'true'}
  errors: ['spec.failurePolicy: Unsupported value: "x": supported values: "Fail", "Ignore"', 'spec.paramKind.apiVersion: Invalid value: "a/": version must be specified', 'spec.matchConstraints.matchPolicy:
      Unsupported value: "x": supported values: "Equivalent", "Exact"', 'spec.matchConstraints.resourceRules[0].resourceNames[1]: Duplicate value: "a"', 'spec.matchConstraints.resourceRules[0].resourceNames[2]:
      Invalid value: "b/c": may not contain ''/''', 'spec.matchConstraints.resourceRules[0].operations: Required value', 'spec.matchConstraints.resourceRules[0].apiGroups: Required value', 'spec.matchConstraints.resourceRules[0].apiVersions:
      Required value', 'spec.matchConstraints.resourceRules[0].resources: Required value', 'spec.matchConditions[0].expression: Invalid value: "variables.a": compilation failed: ERROR: <input>:1:1: undeclared
      reference to ''variables'' (in container '''')']
- name: variables
  object:
    metadata: {name: example}
    spec:
      matchConstraints:
        resourceRules:
        - apiGroups: [example.com]
          apiVersions: [v1]
          resources: [things]
          operations: [CREATE]
      variables:
      - {name: a, expression: variables.b}
      - {name: b, expression: '1'}
      - {name: in, expression: '1'}
      validations:
      - {expression: variables.b}
  errors: ['spec.variables[0].expression: Invalid value: "variables.b": compilation failed: ERROR: <input>:1:10: undefined field ''b''', 'spec.variables[2].name: Invalid value: "in": must be a valid CEL
      identifier', 'spec.validations[0].expression: Invalid value: "variables.b": must evaluate to bool but got int']
- name: validations
  object:
    metadata: {name: example}
    spec:
      matchConstraints:
        resourceRules:
        - apiGroups: [example.com]
          apiVersions: [v1]
          resources: [things]
          operations: [CREATE]
      validations:
      - {expression: request.none, message: ' ', messageExpression: ' ', reason: x}
      - {expression: params.a, message: 'a

          b', messageExpression: string(authorizer)}
      auditAnnotations:
      - {key: a, valueExpression: '1'}
      - {key: a, valueExpression: 'null'}
  errors: ['spec.validations[0].expression: Invalid value: "request.none": compilation failed: ERROR: <input>:1:8: undefined field ''none''', 'spec.validations[0].messageExpression: Invalid value: " ":
      must be non-empty if specified', 'spec.validations[0].message: Invalid value: " ": must be non-empty if specified', 'spec.validations[0].reason: Unsupported value: "x": supported values: "Forbidden",
      "Invalid", "RequestEntityTooLarge"', 'spec.validations[1].expression: Invalid value: "params.a": compilation failed: ERROR: <input>:1:1: undeclared reference to ''params'' (in container '''')', 'spec.validations[1].messageExpression:
      Invalid value: "string(authorizer)": compilation failed: ERROR: <input>:1:8: undeclared reference to ''authorizer'' (in container '''')', 'spec.validations[1].message: Invalid value: "a\nb": must
      not contain line breaks', 'spec.auditAnnotations[0].valueExpression: Invalid value: "1": must evaluate to one of [string null_type] but got int', 'spec.auditAnnotations[1].key: Duplicate value: "a"']
