- name: empty
  object:
    spec: {}
    metadata: {name: case-11}
  errors: ['spec.selector: Required value', 'spec.template.metadata.labels: Invalid value: null: `selector` does not match template `labels`',
    'spec.template.spec.containers: Required value']
- name: strategy
  object:
    spec:
      replicas: -1
      strategy:
        rollingUpdate: {maxSurge: 0, maxUnavailable: 0%}
      selector:
        matchLabels: {a: b}
      template:
        spec:
          restartPolicy: Never
          containers:
          - {name: c, image: x}
    metadata: {name: case-12}
  errors: ['spec.replicas: Invalid value: -1: must be greater than or equal to 0', 'spec.strategy.rollingUpdate.maxUnavailable: Invalid value:
      "0%": may not be 0 when `maxSurge` is 0', 'spec.template.metadata.labels: Invalid value: null: `selector` does not match template `labels`',
    'spec.template.spec.restartPolicy: Unsupported value: "Never": supported values: "Always"']
- name: new selector
  object:
    spec:
      selector:
        matchLabels: {a: b}
      template:
        metadata:
          labels: {a: b, c: d}
        spec:
          containers:
          - {name: c, image: x}
    metadata: {name: case-13}
  patch:
    spec:
      selector:
        matchLabels: {c: d}
  errors: ['spec.selector: Invalid value: {"matchLabels":{"a":"b","c":"d"}}: field is immutable']
- name: scaled
  object:
    spec:
      selector:
        matchLabels: {a: b}
      template:
        metadata:
          labels: {a: b}
        spec:
          containers:
          - {name: c, image: 'x:1'}
    metadata: {name: case-14}
  patch:
    spec: {replicas: 3}
  row: {Name: case-14, Ready: 0/3, Up-to-date: 0, Available: 0, Containers: c, Images: 'x:1', Selector: a=b}
  stored:
    metadata: {name: case-14, generation: 2}
    spec:
      replicas: 3
      selector:
        matchLabels: {a: b}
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
          restartPolicy: Always
          terminationGracePeriodSeconds: 30
          dnsPolicy: ClusterFirst
          securityContext: {}
          schedulerName: default-scheduler
      strategy:
        type: RollingUpdate
        rollingUpdate: {maxUnavailable: 25%, maxSurge: 25%}
      revisionHistoryLimit: 10
      progressDeadlineSeconds: 600
    status: {}
