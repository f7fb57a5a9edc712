- name: most fields
  object:
    metadata: {name: example-11-0}
    spec:
      backoffLimitPerIndex: 1
      completionMode: Indexed
      completions: 4
      managedBy: example.com/q
      manualSelector: true
      maxFailedIndexes: 2
      parallelism: 2
      podFailurePolicy:
        rules:
        - action: FailIndex
          onExitCodes:
            containerName: c
            operator: In
            values: [1, 2]
        - action: Ignore
          onPodConditions:
          - {type: DisruptionTarget}
      selector:
        matchLabels: {a: b}
      successPolicy:
        rules:
        - {succeededCount: 2, succeededIndexes: '0,2-3'}
      template:
        metadata:
          labels: {a: b}
        spec:
          containers:
          - {image: 'x:1', name: c}
          restartPolicy: Never
  stored:
    metadata:
      name: example-11-0
      generation: 1
      labels: {a: b}
    spec:
      parallelism: 2
      completions: 4
      podFailurePolicy:
        rules:
        - action: FailIndex
          onExitCodes:
            containerName: c
            operator: In
            values: [1, 2]
        - action: Ignore
          onPodConditions:
          - {type: DisruptionTarget, status: 'True'}
      successPolicy:
        rules:
        - {succeededIndexes: '0,2-3', succeededCount: 2}
      backoffLimit: 2147483647
      backoffLimitPerIndex: 1
      maxFailedIndexes: 2
      selector:
        matchLabels: {a: b}
      manualSelector: true
      template:
        metadata:
          labels: {a: b}
        spec:
          containers:
          - name: c
            image: x:1
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
          restartPolicy: Never
          terminationGracePeriodSeconds: 30
          dnsPolicy: ClusterFirst
          securityContext: {}
          schedulerName: default-scheduler
      completionMode: Indexed
      suspend: false
      podReplacementPolicy: Failed
      managedBy: example.com/q
    status: {}
  row: {Name: example-11-0, Status: Running, Completions: 0/4, Duration: '', Containers: c, Images: 'x:1', Selector: a=b}
- name: remove spec.selector
  object:
    metadata: {name: example-11-0}
    spec:
      backoffLimitPerIndex: 1
      completionMode: Indexed
      completions: 4
      managedBy: example.com/q
      manualSelector: true
      maxFailedIndexes: 2
      parallelism: 2
      podFailurePolicy:
        rules:
        - action: FailIndex
          onExitCodes:
            containerName: c
            operator: In
            values: [1, 2]
        - action: Ignore
          onPodConditions:
          - {type: DisruptionTarget}
      successPolicy:
        rules:
        - {succeededCount: 2, succeededIndexes: '0,2-3'}
      template:
        metadata:
          labels: {a: b}
        spec:
          containers:
          - {image: 'x:1', name: c}
          restartPolicy: Never
  errors: ['spec.selector: Required value', 'spec.template.metadata.labels: Invalid value: {"a":"b"}: `selector` does not match template `labels`']
- name: remove spec.successPolicy.rules
  object:
    metadata: {name: example-11-0}
    spec:
      backoffLimitPerIndex: 1
      completionMode: Indexed
      completions: 4
      managedBy: example.com/q
      manualSelector: true
      maxFailedIndexes: 2
      parallelism: 2
      podFailurePolicy:
        rules:
        - action: FailIndex
          onExitCodes:
            containerName: c
            operator: In
            values: [1, 2]
        - action: Ignore
          onPodConditions:
          - {type: DisruptionTarget}
      selector:
        matchLabels: {a: b}
      successPolicy: {}
      template:
        metadata:
          labels: {a: b}
        spec:
          containers:
          - {image: 'x:1', name: c}
          restartPolicy: Never
  errors: ['spec.successPolicy.rules: Required value: at least one rules must be specified when the successPolicy is specified']
- name: duplicate item spec.podFailurePolicy.rules.0.onExitCodes.values
  object:
    metadata: {name: example-11-0}
    spec:
      backoffLimitPerIndex: 1
      completionMode: Indexed
      completions: 4
      managedBy: example.com/q
      manualSelector: true
      maxFailedIndexes: 2
      parallelism: 2
      podFailurePolicy:
        rules:
        - action: FailIndex
          onExitCodes:
            containerName: c
            operator: In
            values: [1, 2, 1]
        - action: Ignore
          onPodConditions:
          - {type: DisruptionTarget}
      selector:
        matchLabels: {a: b}
      successPolicy:
        rules:
        - {succeededCount: 2, succeededIndexes: '0,2-3'}
      template:
        metadata:
          labels: {a: b}
        spec:
          containers:
          - {image: 'x:1', name: c}
          restartPolicy: Never
  errors: ['spec.podFailurePolicy.rules[0].onExitCodes.values: Invalid value: [1,2,1]: must be ordered', 'spec.podFailurePolicy.rules[0].onExitCodes.values[2]: Duplicate
      value: 1']
- name: change spec.backoffLimitPerIndex
  object:
    metadata: {name: example-11-0}
    spec:
      backoffLimitPerIndex: 1
      completionMode: Indexed
      completions: 4
      managedBy: example.com/q
      manualSelector: true
      maxFailedIndexes: 2
      parallelism: 2
      podFailurePolicy:
        rules:
        - action: FailIndex
          onExitCodes:
            containerName: c
            operator: In
            values: [1, 2]
        - action: Ignore
          onPodConditions:
          - {type: DisruptionTarget}
      selector:
        matchLabels: {a: b}
      successPolicy:
        rules:
        - {succeededCount: 2, succeededIndexes: '0,2-3'}
      template:
        metadata:
          labels: {a: b}
        spec:
          containers:
          - {image: 'x:1', name: c}
          restartPolicy: Never
  patch:
    spec: {backoffLimitPerIndex: 2}
  errors: ['spec.backoffLimitPerIndex: Invalid value: 2: field is immutable']
