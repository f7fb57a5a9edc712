- name: basic auth
  object:
    type: kubernetes.io/basic-auth
    metadata: {name: case-23}
  errors: ['data[password]: Required value', 'data[username]: Required value']
- name: string data
  object:
    stringData: {a: b}
    metadata: {name: case-24}
  row: {Name: case-24, Type: Opaque, Data: 1}
  stored:
    metadata: {name: case-24}
    data: {a: Yg==}
    type: Opaque
