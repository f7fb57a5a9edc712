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
- name: service without a name
  object:
    metadata: {name: example}
    webhooks:
    - {name: a.b.c, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: a}}}
  errors: ['webhooks[0].clientConfig.service.namespace: Required value: the service''s name is missing']
