- name: frozen
  object:
    immutable: true
    data: {a: b}
    metadata: {name: case-25}
  patch:
    data: {a: c}
  errors: ['data: Forbidden: field is immutable when `immutable` is set']
- name: keys
  object:
    data: {..: a, b: c}
    binaryData: {b: ''}
    metadata: {name: case-26}
  errors: ['data[..]: Invalid value: "..": must not be ''..''', 'data[b]: Invalid value: "b": duplicate of key present in binaryData']
