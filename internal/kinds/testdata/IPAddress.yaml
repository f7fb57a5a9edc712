- name: no parent
  object:
    spec: {}
    metadata: {name: 10.1.1.1}
  errors: ['spec.parentRef: Required value']
