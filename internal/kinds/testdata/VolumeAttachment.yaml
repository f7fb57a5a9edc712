- name: most fields
  object:
    metadata: {name: example-30-0}
    spec:
      attacher: a.example.com
      nodeName: n1
      source: {persistentVolumeName: v}
  stored:
    metadata: {name: example-30-0}
    spec:
      attacher: a.example.com
      source: {persistentVolumeName: v}
      nodeName: n1
    status: {attached: false}
  row: {Name: example-30-0, Attacher: a.example.com, PV: v, Node: n1, Attached: false}
- name: wrong case spec.nodeName
  object:
    metadata: {name: example-30-0}
    spec:
      attacher: a.example.com
      nodeName: N1
      source: {persistentVolumeName: v}
  errors: ['spec.nodeName: Invalid value: "N1": a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, ''-'' or ''.'', and must start
      and end with an alphanumeric character (e.g. ''example.com'', regex used for validation is ''[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*'')']
- name: remove spec
  object:
    metadata: {name: example-30-0}
  errors: ['spec.attacher: Invalid value: "": a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, ''-'' or ''.'', and must start and
      end with an alphanumeric character (e.g. ''example.com'', regex used for validation is ''[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*'')',
    'spec.attacher: Required value', 'spec.nodeName: Invalid value: "": a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, ''-'' or
      ''.'', and must start and end with an alphanumeric character (e.g. ''example.com'', regex used for validation is ''[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*'')',
    'spec.source: Required value: must specify exactly one of inlineVolumeSpec and persistentVolumeName']
- name: remove spec.source
  object:
    metadata: {name: example-30-0}
    spec: {attacher: a.example.com, nodeName: n1}
  errors: ['spec.source: Required value: must specify exactly one of inlineVolumeSpec and persistentVolumeName']
