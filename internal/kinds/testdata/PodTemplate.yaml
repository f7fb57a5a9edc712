- name: most fields
  object:
    metadata: {name: example-6-0}
    template:
      metadata:
        labels: {a: b}
      spec:
        containers:
        - {image: 'x:1', name: c}
  stored:
    metadata: {name: example-6-0, generation: 1}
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
  row: {Name: example-6-0, Containers: c, Images: 'x:1', Pod Labels: a=b}
- name: bad name template.spec.containers.0.name
  object:
    metadata: {name: example-6-0}
    template:
      metadata:
        labels: {a: b}
      spec:
        containers:
        - {image: 'x:1', name: Bad_Name!}
  errors: ['template.spec.containers[0].name: Invalid value: "Bad_Name!": a lowercase RFC 1123 label must consist of lower case alphanumeric characters or ''-'',
      and must start and end with an alphanumeric character (e.g. ''my-name'',  or ''123-abc'', regex used for validation is ''[a-z0-9]([-a-z0-9]*[a-z0-9])?'')']
- name: wrong case template.spec.containers.0.name
  object:
    metadata: {name: example-6-0}
    template:
      metadata:
        labels: {a: b}
      spec:
        containers:
        - {image: 'x:1', name: C}
  errors: ['template.spec.containers[0].name: Invalid value: "C": a lowercase RFC 1123 label must consist of lower case alphanumeric characters or ''-'', and must
      start and end with an alphanumeric character (e.g. ''my-name'',  or ''123-abc'', regex used for validation is ''[a-z0-9]([-a-z0-9]*[a-z0-9])?'')']
- name: remove template.spec.containers.0.name
  object:
    metadata: {name: example-6-0}
    template:
      metadata:
        labels: {a: b}
      spec:
        containers:
        - {image: 'x:1'}
  errors: ['template.spec.containers[0].name: Required value']
