- name: most fields
  object:
    allowVolumeExpansion: true
    allowedTopologies:
    - matchLabelExpressions:
      - key: zone
        values: [a]
    metadata: {name: example-26-0}
    parameters: {a: b}
    provisioner: example.com/p
    reclaimPolicy: Retain
  stored:
    metadata: {name: example-26-0}
    provisioner: example.com/p
    parameters: {a: b}
    reclaimPolicy: Retain
    allowVolumeExpansion: true
    volumeBindingMode: Immediate
    allowedTopologies:
    - matchLabelExpressions:
      - key: zone
        values: [a]
  row: {Name: example-26-0, Provisioner: example.com/p, ReclaimPolicy: Retain, VolumeBindingMode: Immediate, AllowVolumeExpansion: true}
- name: duplicate item allowedTopologies.0.matchLabelExpressions.0.values
  object:
    allowVolumeExpansion: true
    allowedTopologies:
    - matchLabelExpressions:
      - key: zone
        values: [a, a]
    metadata: {name: example-26-0}
    parameters: {a: b}
    provisioner: example.com/p
    reclaimPolicy: Retain
  errors: ['allowedTopologies[0].matchLabelExpressions[0].values[1]: Duplicate value: "a"']
- name: remove allowedTopologies.0.matchLabelExpressions.0.key
  object:
    allowVolumeExpansion: true
    allowedTopologies:
    - matchLabelExpressions:
      - values: [a]
    metadata: {name: example-26-0}
    parameters: {a: b}
    provisioner: example.com/p
    reclaimPolicy: Retain
  errors: ['allowedTopologies[0].matchLabelExpressions[0].key: Invalid value: "": name part must be non-empty', 'allowedTopologies[0].matchLabelExpressions[0].key:
      Invalid value: "": name part must consist of alphanumeric characters, ''-'', ''_'' or ''.'', and must start and end with an alphanumeric character (e.g. ''MyName'',  or
      ''my.name'',  or ''123-abc'', regex used for validation is ''([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]'')']
- name: duplicate item allowedTopologies.0.matchLabelExpressions
  object:
    allowVolumeExpansion: true
    allowedTopologies:
    - matchLabelExpressions:
      - key: zone
        values: [a]
      - key: zone
        values: [a]
    metadata: {name: example-26-0}
    parameters: {a: b}
    provisioner: example.com/p
    reclaimPolicy: Retain
  errors: ['allowedTopologies[0].matchLabelExpressions[1].key: Duplicate value: "zone"']
