- name: empty selector
  object:
    spec:
      selector: {}
      template:
        spec:
          containers:
          - {name: c, image: x}
    metadata: {name: case-15}
  errors: ['spec.selector: Invalid value: {}: empty selector is invalid for deployment']
