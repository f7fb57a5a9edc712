- name: taints
  object:
    spec:
      taints:
      - {key: a}
    metadata: {name: case-28}
  errors: ['metadata.taints[0].effect: Required value']
