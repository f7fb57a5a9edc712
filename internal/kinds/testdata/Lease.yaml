- name: duration
  object:
    spec: {leaseDurationSeconds: 0}
    metadata: {name: case-29}
  errors: ['spec.leaseDurationSeconds: Invalid value: 0: must be greater than 0']
