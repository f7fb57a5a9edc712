- name: defaults
  object:
    metadata: {name: case-27}
  row: {Name: case-27, Status: Active}
  stored:
    metadata:
      name: case-27
      labels: {kubernetes.io/metadata.name: case-27}
    spec:
      finalizers: [kubernetes]
    status: {phase: Active}
