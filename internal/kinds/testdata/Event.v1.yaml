- name: most fields
  object:
    action: Do
    eventTime: '2020-01-01T00:00:00.000000Z'
    metadata: {name: example-16-0}
    note: hi
    reason: Done
    regarding: {kind: Pod, name: p, namespace: default}
    reportingController: example.com/c
    reportingInstance: i
    series: {count: 2, lastObservedTime: '2020-01-01T00:00:01.000000Z'}
    type: Normal
  stored:
    metadata: {name: example-16-0}
    eventTime: '2020-01-01T00:00:00.000000Z'
    series: {count: 2, lastObservedTime: '2020-01-01T00:00:01.000000Z'}
    reportingController: example.com/c
    reportingInstance: i
    action: Do
    reason: Done
    regarding: {kind: Pod, namespace: default, name: p}
    note: hi
    type: Normal
    deprecatedSource: {}
    deprecatedFirstTimestamp: null
    deprecatedLastTimestamp: null
  row: {Type: Normal, Reason: Done, Object: pod/p, Subobject: '', Source: 'example.com/c, i', Message: hi, Count: 2, Name: example-16-0}
- name: remove reportingController
  object:
    action: Do
    eventTime: '2020-01-01T00:00:00.000000Z'
    metadata: {name: example-16-0}
    note: hi
    reason: Done
    regarding: {kind: Pod, name: p, namespace: default}
    reportingInstance: i
    series: {count: 2, lastObservedTime: '2020-01-01T00:00:01.000000Z'}
    type: Normal
  errors: ['reportingController: Invalid value: "": name part must be non-empty', 'reportingController: Invalid value: "": name part must consist of alphanumeric
      characters, ''-'', ''_'' or ''.'', and must start and end with an alphanumeric character (e.g. ''MyName'',  or ''my.name'',  or ''123-abc'', regex used for
      validation is ''([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]'')', 'reportingController: Required value']
- name: remove series.count
  object:
    action: Do
    eventTime: '2020-01-01T00:00:00.000000Z'
    metadata: {name: example-16-0}
    note: hi
    reason: Done
    regarding: {kind: Pod, name: p, namespace: default}
    reportingController: example.com/c
    reportingInstance: i
    series: {lastObservedTime: '2020-01-01T00:00:01.000000Z'}
    type: Normal
  errors: ['series.count: Invalid value: "": should be at least 2']
- name: remove series.lastObservedTime
  object:
    action: Do
    eventTime: '2020-01-01T00:00:00.000000Z'
    metadata: {name: example-16-0}
    note: hi
    reason: Done
    regarding: {kind: Pod, name: p, namespace: default}
    reportingController: example.com/c
    reportingInstance: i
    series: {count: 2}
    type: Normal
  errors: ['series.lastObservedTime: Required value']
- name: change action
  object:
    action: Do
    eventTime: '2020-01-01T00:00:00.000000Z'
    metadata: {name: example-16-0}
    note: hi
    reason: Done
    regarding: {kind: Pod, name: p, namespace: default}
    reportingController: example.com/c
    reportingInstance: i
    series: {count: 2, lastObservedTime: '2020-01-01T00:00:01.000000Z'}
    type: Normal
  patch: {action: Do2}
  errors: ['action: Invalid value: "Do2": field is immutable']
