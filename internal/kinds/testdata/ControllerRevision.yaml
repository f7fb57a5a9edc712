- name: most fields
  object:
    data: {a: b}
    metadata: {name: example-10-0}
    revision: 2
  stored:
    metadata: {name: example-10-0}
    data: {a: b}
    revision: 2
  row: {Name: example-10-0, Controller: <none>, Revision: 2}
- name: remove data
  object:
    metadata: {name: example-10-0}
    revision: 2
  errors: ['data: Required value: data is mandatory']
- name: negative revision
  object:
    data: {a: b}
    metadata: {name: example-10-0}
    revision: -1
  errors: ['revision: Invalid value: -1: must be greater than or equal to 0']
- name: change data.a
  object:
    data: {a: b}
    metadata: {name: example-10-0}
    revision: 2
  patch:
    data: {a: b2}
  errors: ['data: Invalid value: {"a":"b2"}: field is immutable']
- name: data of the wrong type
  object:
    data: [{a: b}]
    metadata: {name: example-10-0}
    revision: 2
  errors: ['data: Required value: data must be a valid JSON object']
