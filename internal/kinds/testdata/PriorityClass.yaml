- name: most fields
  object:
    metadata: {name: example-32-0}
    preemptionPolicy: Never
    value: 5
  stored:
    metadata: {name: example-32-0, generation: 1}
    value: 5
    preemptionPolicy: Never
  row: {Name: example-32-0, Value: 5, Global-Default: false, PreemptionPolicy: Never}
- name: wrong case preemptionPolicy
  object:
    metadata: {name: example-32-0}
    preemptionPolicy: never
    value: 5
  errors: ['preemptionPolicy: Unsupported value: "never": supported values: "PreemptLowerPriority", "Never"']
- name: change preemptionPolicy
  object:
    metadata: {name: example-32-0}
    preemptionPolicy: Never
    value: 5
  patch: {preemptionPolicy: Never2}
  errors: ['preemptionPolicy: Invalid value: "Never2": field is immutable']
