- name: plain
  object:
    secrets:
    - {name: a, kind: Secret}
    metadata: {name: case-32}
  row: {Name: case-32, Secrets: 1}
  stored:
    metadata: {name: case-32}
    secrets:
    - {name: a}
