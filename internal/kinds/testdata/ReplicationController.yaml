- name: most fields
  object:
    metadata: {name: example-7-0}
    spec:
      minReadySeconds: 1
      replicas: 2
      template:
        metadata:
          labels: {a: b}
        spec:
          containers:
          - {image: 'x:1', name: c}
  stored:
    metadata:
      name: example-7-0
      generation: 1
      labels: {a: b}
    spec:
      replicas: 2
      minReadySeconds: 1
      selector: {a: b}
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
    status: {replicas: 0}
  row: {Name: example-7-0, Desired: 2, Current: 0, Ready: 0, Containers: c, Images: 'x:1', Selector: a=b}
- name: negative spec.minReadySeconds
  object:
    metadata: {name: example-7-0}
    spec:
      minReadySeconds: -1
      replicas: 2
      template:
        metadata:
          labels: {a: b}
        spec:
          containers:
          - {image: 'x:1', name: c}
  errors: ['spec.minReadySeconds: Invalid value: -1: must be greater than or equal to 0']
- name: remove spec
  object:
    metadata: {name: example-7-0}
  errors: ['spec.selector: Required value', 'spec.template: Required value']
- name: negative spec.replicas
  object:
    metadata: {name: example-7-0}
    spec:
      minReadySeconds: 1
      replicas: -1
      template:
        metadata:
          labels: {a: b}
        spec:
          containers:
          - {image: 'x:1', name: c}
  errors: ['spec.replicas: Invalid value: -1: must be greater than or equal to 0']
