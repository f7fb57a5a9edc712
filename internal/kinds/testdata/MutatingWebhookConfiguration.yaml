- name: defaults
  object:
    metadata: {name: example}
    webhooks:
    - name: a.b.c
      sideEffects: None
      admissionReviewVersions: [v1]
      rules:
      - apiGroups: [example.com]
        apiVersions: [v1]
        resources: [things]
        operations: [CREATE]
      clientConfig:
        service: {namespace: a, name: b, path: /c/}
  row: {Name: example, Webhooks: 1}
  stored:
    metadata: {name: example, generation: 1}
    webhooks:
    - name: a.b.c
      clientConfig:
        service: {namespace: a, name: b, path: /c/, port: 443}
      rules:
      - operations: [CREATE]
        apiGroups: [example.com]
        apiVersions: [v1]
        resources: [things]
        scope: '*'
      failurePolicy: Fail
      matchPolicy: Equivalent
      namespaceSelector: {}
      objectSelector: {}
      sideEffects: None
      timeoutSeconds: 10
      admissionReviewVersions: [v1]
      reinvocationPolicy: Never
- name: generation
  object:
    metadata: {name: example}
    webhooks:
    - name: a.b.c
      sideEffects: None
      admissionReviewVersions: [v1]
      clientConfig: {url: 'https://hook.example'}
  patch: {webhooks: null}
  row: {Name: example, Webhooks: 0}
  stored:
    metadata: {name: example, generation: 2}
- name: empty webhook
  object:
    metadata: {name: example}
    webhooks:
    - {}
  errors: ['webhooks[0].name: Required value', 'webhooks[0].sideEffects: Required value: must specify one of None, NoneOnDryRun', 'webhooks[0].clientConfig: Required value: exactly one of url or service
      is required', 'webhooks[0].admissionReviewVersions: Required value: must specify one of v1, v1beta1']
- name: rules
  object:
    metadata: {name: example}
    webhooks:
    - name: a.b.c
      sideEffects: None
      admissionReviewVersions: [v1]
      clientConfig: {url: 'https://hook.example'}
      rules:
      - {}
      - apiGroups: ['*', a]
        apiVersions: ['*', '']
        resources: ['*', a, '', a/*, a/b, '*/c', d/c]
        operations: ['*', X]
        scope: x
      - apiGroups: [a]
        apiVersions: [a]
        resources: ['*/*', a, '*']
        operations: [DELETE]
  errors: ['webhooks[0].rules[0].operations: Required value', 'webhooks[0].rules[0].apiGroups: Required value', 'webhooks[0].rules[0].apiVersions: Required value', 'webhooks[0].rules[0].resources: Required
      value', 'webhooks[0].rules[1].operations: Invalid value: ["*","X"]: if ''*'' is present, must not specify other operations', 'webhooks[0].rules[1].operations[1]: Unsupported value: "X": supported
      values: "*", "CONNECT", "CREATE", "DELETE", "UPDATE"', 'webhooks[0].rules[1].apiGroups: Invalid value: ["*","a"]: if ''*'' is present, must not specify other API groups', 'webhooks[0].rules[1].apiVersions:
      Invalid value: ["*",""]: if ''*'' is present, must not specify other API versions', 'webhooks[0].rules[1].apiVersions[1]: Required value', 'webhooks[0].rules[1].resources[2]: Required value', 'webhooks[0].rules[1].resources[4]:
      Invalid value: "a/b": if ''a/*'' is present, must not specify a/b', 'webhooks[0].rules[1].resources[6]: Invalid value: "d/c": if ''*/c'' is present, must not specify d/c', 'webhooks[0].rules[1].resources:
      Invalid value: ["*","a","","a/*","a/b","*/c","d/c"]: if ''*'' is present, must not specify other resources without subresources', 'webhooks[0].rules[1].scope: Unsupported value: "x": supported values:
      "*", "Cluster", "Namespaced"', 'webhooks[0].rules[2].resources: Invalid value: ["*/*","a","*"]: if ''*/*'' is present, must not specify other resources']
- name: choices
  object:
    metadata: {name: example}
    webhooks:
    - name: a.b
      clientConfig: {url: 'https://hook.example'}
      failurePolicy: x
      matchPolicy: x
      sideEffects: Some
      timeoutSeconds: 31
      admissionReviewVersions: [v2, v2]
  errors: ['webhooks[0].name: Invalid value: "a.b": should be a domain with at least three segments separated by dots', 'webhooks[0].failurePolicy: Unsupported value: "x": supported values: "Fail", "Ignore"',
    'webhooks[0].matchPolicy: Unsupported value: "x": supported values: "Equivalent", "Exact"', 'webhooks[0].sideEffects: Unsupported value: "Some": supported values: "None", "NoneOnDryRun"', 'webhooks[0].timeoutSeconds:
      Invalid value: 31: the timeout value must be between 1 and 30 seconds', 'webhooks[0].admissionReviewVersions[1]: Invalid value: "v2": duplicate version', 'webhooks[0].admissionReviewVersions: Invalid
      value: ["v2","v2"]: must include at least one of v1, v1beta1']
- name: addresses
  object:
    metadata: {name: example}
    webhooks:
    - name: a.b.c
      sideEffects: None
      admissionReviewVersions: [v1]
      clientConfig: {url: 'http://u:p@/x?a=b#f'}
    - name: a.b.c
      sideEffects: None
      admissionReviewVersions: [v1]
      clientConfig:
        service: {port: 0, path: a//b}
    - name: a.b.c
      sideEffects: None
      admissionReviewVersions: [v1]
      clientConfig: {url: '::'}
  errors: ['webhooks[0].clientConfig.url: Invalid value: "http": ''https'' is the only allowed URL scheme; desired format: https://host[/path]', 'webhooks[0].clientConfig.url: Invalid value: "": host must
      be specified; desired format: https://host[/path]', 'webhooks[0].clientConfig.url: Invalid value: "u:p": user information is not permitted in the URL', 'webhooks[0].clientConfig.url: Invalid value:
      "f": fragments are not permitted in the URL', 'webhooks[0].clientConfig.url: Invalid value: "a=b": query parameters are not permitted in the URL', 'webhooks[1].clientConfig.service.name: Required
      value', 'webhooks[1].clientConfig.service.namespace: Required value', 'webhooks[1].clientConfig.service.port: Invalid value: 0: port is not valid: must be between 1 and 65535, inclusive', 'webhooks[1].clientConfig.service.path:
      Invalid value: "a//b": must start with a ''/''', 'webhooks[1].clientConfig.service.path: Invalid value: "a//b": segment[0] may not be empty', 'webhooks[1].clientConfig.service.path: Invalid value:
      "a//b": segment[1] may not be empty', 'webhooks[1].name: Duplicate value: "a.b.c"', 'webhooks[2].clientConfig.url: Required value: url must be a valid URL: parse "::": missing protocol scheme; desired
      format: https://host[/path]', 'webhooks[2].name: Duplicate value: "a.b.c"']
- name: conditions
  object:
    metadata: {name: example}
    webhooks:
    - name: a.b.c
      sideEffects: None
      admissionReviewVersions: [v1]
      clientConfig: {url: 'https://hook.example'}
      matchConditions:
      - {}
      - {name: a, expression: object.a}
      - {name: a, expression: params.a == 1}
  errors: ['webhooks[0].matchConditions[0].expression: Required value', 'webhooks[0].matchConditions[0].name: Required value', 'webhooks[0].matchConditions[1].expression: Invalid value: "object.a": must
      evaluate to bool but got dyn', 'webhooks[0].matchConditions[2].expression: Invalid value: "params.a == 1": compilation failed: ERROR: <input>:1:1: undeclared reference to ''params'' (in container
      '''')', 'webhooks[0].matchConditions[2].name: Duplicate value: "a"']
- name: reinvocation
  object:
    metadata: {name: example}
    webhooks:
    - name: a.b.c
      sideEffects: None
      admissionReviewVersions: [v1]
      clientConfig: {url: 'https://hook.example'}
      reinvocationPolicy: x
  errors: ['webhooks[0].reinvocationPolicy: Unsupported value: "x": supported values: "IfNeeded", "Never"']
