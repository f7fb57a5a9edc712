- name: most fields
  object:
    metadata: {name: example-2-0}
    spec:
      hard: {limits.cpu: '1', pods: '3', requests.cpu: '2'}
      scopeSelector:
        matchExpressions:
        - operator: In
          scopeName: PriorityClass
          values: [high]
      scopes: [NotTerminating]
  stored:
    metadata: {name: example-2-0}
    spec:
      hard: {limits.cpu: '1', pods: '3', requests.cpu: '2'}
      scopes: [NotTerminating]
      scopeSelector:
        matchExpressions:
        - scopeName: PriorityClass
          operator: In
          values: [high]
    status: {}
  row: {Name: example-2-0, Request: '', Limit: ''}
- name: wrong case spec.scopeSelector.matchExpressions.0.scopeName
  object:
    metadata: {name: example-2-0}
    spec:
      hard: {limits.cpu: '1', pods: '3', requests.cpu: '2'}
      scopeSelector:
        matchExpressions:
        - operator: In
          scopeName: priorityClass
          values: [high]
      scopes: [NotTerminating]
  errors: ['spec.scopeSelector.matchExpressions.scopeName: Invalid value: "priorityClass": unsupported scope']
- name: remove spec.scopeSelector.matchExpressions.0.scopeName
  object:
    metadata: {name: example-2-0}
    spec:
      hard: {limits.cpu: '1', pods: '3', requests.cpu: '2'}
      scopeSelector:
        matchExpressions:
        - operator: In
          values: [high]
      scopes: [NotTerminating]
  errors: ['spec.scopeSelector.matchExpressions.scopeName: Invalid value: "": unsupported scope']
- name: remove spec.scopeSelector.matchExpressions.0.values
  object:
    metadata: {name: example-2-0}
    spec:
      hard: {limits.cpu: '1', pods: '3', requests.cpu: '2'}
      scopeSelector:
        matchExpressions:
        - {operator: In, scopeName: PriorityClass}
      scopes: [NotTerminating]
  errors: ['spec.scopeSelector.matchExpressions.values: Required value: must be at least one value when `operator` is ''In'' or ''NotIn'' for scope selector']
