- name: most fields
  object:
    metadata: {name: example-27-0}
    spec:
      attachRequired: false
      fsGroupPolicy: File
      tokenRequests:
      - {audience: a, expirationSeconds: 700}
      volumeLifecycleModes: [Ephemeral]
  stored:
    metadata: {name: example-27-0}
    spec:
      attachRequired: false
      podInfoOnMount: false
      volumeLifecycleModes: [Ephemeral]
      storageCapacity: false
      fsGroupPolicy: File
      tokenRequests:
      - {audience: a, expirationSeconds: 700}
      requiresRepublish: false
      seLinuxMount: false
  row: {Name: example-27-0, AttachRequired: false, PodInfoOnMount: false, StorageCapacity: false, TokenRequests: a, RequiresRepublish: false, Modes: Ephemeral}
- name: negative spec.tokenRequests.0.expirationSeconds
  object:
    metadata: {name: example-27-0}
    spec:
      attachRequired: false
      fsGroupPolicy: File
      tokenRequests:
      - {audience: a, expirationSeconds: -1}
      volumeLifecycleModes: [Ephemeral]
  errors: ['spec.tokenRequests[0].expirationSeconds: Invalid value: -1: may not specify a duration less than 10 minutes']
- name: duplicate item spec.tokenRequests
  object:
    metadata: {name: example-27-0}
    spec:
      attachRequired: false
      fsGroupPolicy: File
      tokenRequests:
      - {audience: a, expirationSeconds: 700}
      - {audience: a, expirationSeconds: 700}
      volumeLifecycleModes: [Ephemeral]
  errors: ['spec.tokenRequests[1].audience: Duplicate value: "a"']
- name: wrong case spec.volumeLifecycleModes.0
  object:
    metadata: {name: example-27-0}
    spec:
      attachRequired: false
      fsGroupPolicy: File
      tokenRequests:
      - {audience: a, expirationSeconds: 700}
      volumeLifecycleModes: [ephemeral]
  errors: ['spec.volumeLifecycleModes: Unsupported value: "ephemeral": supported values: "Persistent", "Ephemeral"']
