- name: most fields
  object:
    driverName: a.example.com
    metadata: {name: example-31-0}
    parameters: {a: b}
  stored:
    metadata: {name: example-31-0}
    driverName: a.example.com
    parameters: {a: b}
  row: {Name: example-31-0, DriverName: a.example.com}
- name: remove parameters
  object:
    driverName: a.example.com
    metadata: {name: example-31-0}
  errors: ['parameters: Required value: must contain at least one key/value pair']
- name: remove parameters.a
  object:
    driverName: a.example.com
    metadata: {name: example-31-0}
    parameters: {}
  errors: ['parameters: Required value: must contain at least one key/value pair']
- name: remove driverName
  object:
    metadata: {name: example-31-0}
    parameters: {a: b}
  errors: ['driverName: Required value']
- name: change driverName
  object:
    driverName: a.example.com
    metadata: {name: example-31-0}
    parameters: {a: b}
  patch: {driverName: a.example.com2}
  errors: ['driverName: Forbidden: updates to driverName are forbidden.']
