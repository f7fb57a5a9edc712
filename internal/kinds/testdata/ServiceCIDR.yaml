- name: most fields
  object:
    metadata: {name: example-25-0}
    spec:
      cidrs: [10.200.0.0/24, 'fd00::/112']
  stored:
    metadata: {name: example-25-0}
    spec:
      cidrs: [10.200.0.0/24, 'fd00::/112']
    status: {}
  row: {Name: example-25-0, CIDRs: '10.200.0.0/24,fd00::/112'}
- name: remove spec.cidrs
  object:
    metadata: {name: example-25-0}
    spec: {}
  errors: ['spec.cidrs: Required value: at least one CIDR required']
- name: remove spec
  object:
    metadata: {name: example-25-0}
  errors: ['spec.cidrs: Required value: at least one CIDR required']
