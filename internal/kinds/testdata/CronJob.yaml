- name: most fields
  object:
    metadata: {name: example-13-0}
    spec:
      concurrencyPolicy: Forbid
      jobTemplate:
        spec:
          parallelism: 2
          template:
            metadata:
              labels: {a: b}
            spec:
              containers:
              - {image: 'x:1', name: c}
              restartPolicy: Never
      schedule: '*/5 * * * *'
      startingDeadlineSeconds: 5
      timeZone: Europe/Paris
  stored:
    metadata: {name: example-13-0, generation: 1}
    spec:
      schedule: '*/5 * * * *'
      timeZone: Europe/Paris
      startingDeadlineSeconds: 5
      concurrencyPolicy: Forbid
      suspend: false
      jobTemplate:
        metadata: {}
        spec:
          parallelism: 2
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
      successfulJobsHistoryLimit: 3
      failedJobsHistoryLimit: 1
    status: {}
  row: {Name: example-13-0, Schedule: '*/5 * * * *', Timezone: Europe/Paris, Suspend: 'False', Active: 0, Last Schedule: <none>, Containers: c, Images: 'x:1', Selector: <none>}
- name: remove spec
  object:
    metadata: {name: example-13-0}
  errors: ['spec.jobTemplate.spec.template.spec.containers: Required value', 'spec.jobTemplate.spec.template.spec.restartPolicy: Required value: valid values: "OnFailure",
      "Never"', 'spec.schedule: Required value']
- name: wrong case spec.timeZone
  object:
    metadata: {name: example-13-0}
    spec:
      concurrencyPolicy: Forbid
      jobTemplate:
        spec:
          parallelism: 2
          template:
            metadata:
              labels: {a: b}
            spec:
              containers:
              - {image: 'x:1', name: c}
              restartPolicy: Never
      schedule: '*/5 * * * *'
      startingDeadlineSeconds: 5
      timeZone: europe/Paris
  errors: ['spec.timeZone: Invalid value: "europe/Paris": unknown time zone europe/Paris']
- name: remove spec.jobTemplate
  object:
    metadata: {name: example-13-0}
    spec: {concurrencyPolicy: Forbid, schedule: '*/5 * * * *', startingDeadlineSeconds: 5, timeZone: Europe/Paris}
  errors: ['spec.jobTemplate.spec.template.spec.containers: Required value', 'spec.jobTemplate.spec.template.spec.restartPolicy: Required value: valid values: "OnFailure",
      "Never"']
