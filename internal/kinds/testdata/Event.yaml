- name: elsewhere
  object:
    involvedObject: {namespace: other}
    metadata: {name: case-30}
  errors: ['involvedObject.namespace: Invalid value: "other": does not match event.namespace']
