- name: most fields
  object:
    metadata: {name: example-17-0}
    spec:
      minAvailable: 50%
      selector:
        matchLabels: {a: b}
      unhealthyPodEvictionPolicy: AlwaysAllow
  stored:
    metadata: {name: example-17-0, generation: 1}
    spec:
      minAvailable: 50%
      selector:
        matchLabels: {a: b}
      unhealthyPodEvictionPolicy: AlwaysAllow
    status: {disruptionsAllowed: 0, currentHealthy: 0, desiredHealthy: 0, expectedPods: 0}
  row: {Name: example-17-0, Min Available: 50%, Max Unavailable: N/A, Allowed Disruptions: 0}
- name: wrong case spec.unhealthyPodEvictionPolicy
  object:
    metadata: {name: example-17-0}
    spec:
      minAvailable: 50%
      selector:
        matchLabels: {a: b}
      unhealthyPodEvictionPolicy: alwaysAllow
  errors: ['spec.unhealthyPodEvictionPolicy: Unsupported value: "alwaysAllow": supported values: "AlwaysAllow", "IfHealthyBudget"']
