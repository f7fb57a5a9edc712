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
      reinvocationPolicy: Never
      mutations:
      - patchType: ApplyConfiguration
        applyConfiguration: {expression: 'Object{}'}
  row: {Name: example, Mutations: 1, ParamKind: <unset>}
  stored:
    metadata: {name: example, generation: 1}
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
      mutations:
      - patchType: ApplyConfiguration
        applyConfiguration: {expression: 'Object{}'}
      failurePolicy: Fail
      reinvocationPolicy: Never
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
      reinvocationPolicy: Never
      mutations:
      - patchType: ApplyConfiguration
        applyConfiguration: {expression: 'Object{}'}
  patch:
    spec: {reinvocationPolicy: IfNeeded}
  row: {Name: example, Mutations: 1, ParamKind: <unset>}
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
      mutations:
      - patchType: ApplyConfiguration
        applyConfiguration: {expression: 'Object{}'}
      failurePolicy: Fail
      reinvocationPolicy: IfNeeded
- name: empty
  object:
    metadata: {name: example}
    spec: {}
  errors: ['spec.matchConstraints: Required value', 'spec.mutations: Required value: mutations must contain at least one item', 'spec.reinvocationPolicy: Required value']
- name: deletes
  object:
    metadata: {name: example}
    spec:
      matchConstraints:
        resourceRules:
        - apiGroups: [example.com]
          apiVersions: [v1]
          resources: [things]
          operations: [DELETE, X]
      reinvocationPolicy: x
      mutations:
      - patchType: ApplyConfiguration
        applyConfiguration: {expression: 'Object{}'}
  errors: ['spec.matchConstraints.resourceRules[0].operations[1]: Unsupported value: "X": supported values: "*", "CONNECT", "CREATE", "DELETE", "UPDATE"', 'spec.matchConstraints.resourceRules.operations:
      Unsupported value: "DELETE": supported values: "*", "CONNECT", "CREATE", "UPDATE"', 'spec.matchConstraints.resourceRules.operations: Unsupported value: "X": supported values: "*", "CONNECT", "CREATE",
      "UPDATE"', 'spec.reinvocationPolicy: Unsupported value: "x": supported values: "IfNeeded", "Never"']
- name: mutations
  object:
    metadata: {name: example}
    spec:
      matchConstraints:
        resourceRules:
        - apiGroups: [example.com]
          apiVersions: [v1]
          resources: [things]
          operations: [CREATE]
      reinvocationPolicy: Never
      mutations:
      - {}
      - {patchType: x}
      - patchType: JSONPatch
        applyConfiguration: {}
      - patchType: ApplyConfiguration
        jsonPatch: {}
      - patchType: JSONPatch
        jsonPatch: {expression: 'Object{}'}
      - patchType: ApplyConfiguration
        applyConfiguration: {expression: '1'}
      - patchType: JSONPatch
        jsonPatch: {}
  errors: ['spec.mutations[0].patchType: Required value', 'spec.mutations[1].patchType: Unsupported value: "x": supported values: "ApplyConfiguration", "JSONPatch"', 'spec.mutations[2].jsonPatch: Required
      value: must be specified when patchType is JSONPatch', 'spec.mutations[2].applyConfiguration: Invalid value: "{applyConfiguration}": must not be specified when patchType is JSONPatch', 'spec.mutations[3].applyConfiguration:
      Required value: must be specified when patchType is ApplyConfiguration', 'spec.mutations[3].jsonPatch: Invalid value: "{jsonPatch}": must not be specified when patchType is ApplyConfiguration', 'spec.mutations[4].jsonPatch.expression:
      Invalid value: "Object{}": must evaluate to list(JSONPatch) but got Object', 'spec.mutations[5].applyConfiguration.expression: Invalid value: "1": must evaluate to Object but got int', 'spec.mutations[6].jsonPatch.expression:
      Required value']
