- name: most fields
  object:
    metadata: {name: example-9-0}
    spec:
      revisionHistoryLimit: 2
      selector:
        matchLabels: {a: b}
      template:
        metadata:
          labels: {a: b}
        spec:
          containers:
          - {image: 'x:1', name: c}
      updateStrategy:
        rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}
        type: RollingUpdate
  stored:
    metadata:
      name: example-9-0
      generation: 1
      annotations: {deprecated.daemonset.template.generation: '1'}
    spec:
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
      updateStrategy:
        type: RollingUpdate
        rollingUpdate: {maxUnavailable: 0, maxSurge: 10%}
      revisionHistoryLimit: 2
    status: {currentNumberScheduled: 0, numberMisscheduled: 0, desiredNumberScheduled: 0, numberReady: 0}
  row: {Name: example-9-0, Desired: 0, Current: 0, Ready: 0, Up-to-date: 0, Available: 0, Node Selector: <none>, Containers: c, Images: 'x:1', Selector: a=b}
- name: remove spec.selector
  object:
    metadata: {name: example-9-0}
    spec:
      revisionHistoryLimit: 2
      template:
        metadata:
          labels: {a: b}
        spec:
          containers:
          - {image: 'x:1', name: c}
      updateStrategy:
        rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}
        type: RollingUpdate
  errors: ['spec.template.metadata.labels: Invalid value: {"a":"b"}: `selector` does not match template `labels`']
- name: remove spec.updateStrategy.rollingUpdate.maxUnavailable
  object:
    metadata: {name: example-9-0}
    spec:
      revisionHistoryLimit: 2
      selector:
        matchLabels: {a: b}
      template:
        metadata:
          labels: {a: b}
        spec:
          containers:
          - {image: 'x:1', name: c}
      updateStrategy:
        rollingUpdate: {maxSurge: 10%}
        type: RollingUpdate
  errors: ['spec.updateStrategy.rollingUpdate.maxSurge: Invalid value: "10%": may not be set when maxUnavailable is non-zero']
- name: negative spec.updateStrategy.rollingUpdate.maxUnavailable
  object:
    metadata: {name: example-9-0}
    spec:
      revisionHistoryLimit: 2
      selector:
        matchLabels: {a: b}
      template:
        metadata:
          labels: {a: b}
        spec:
          containers:
          - {image: 'x:1', name: c}
      updateStrategy:
        rollingUpdate: {maxSurge: 10%, maxUnavailable: -1}
        type: RollingUpdate
  errors: ['spec.updateStrategy.rollingUpdate.maxSurge: Invalid value: "10%": may not be set when maxUnavailable is non-zero', 'spec.updateStrategy.rollingUpdate.maxUnavailable:
      Invalid value: -1: must be greater than or equal to 0']
- name: change spec.selector.matchLabels.a
  object:
    metadata: {name: example-9-0}
    spec:
      revisionHistoryLimit: 2
      selector:
        matchLabels: {a: b}
      template:
        metadata:
          labels: {a: b}
        spec:
          containers:
          - {image: 'x:1', name: c}
      updateStrategy:
        rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}
        type: RollingUpdate
  patch:
    spec:
      selector:
        matchLabels: {a: b2}
  errors: ['spec.selector: Invalid value: {"matchLabels":{"a":"b2"}}: field is immutable', 'spec.template.metadata.labels: Invalid value: {"a":"b"}: `selector` does
      not match template `labels`']
