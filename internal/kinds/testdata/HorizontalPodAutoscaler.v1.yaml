- name: most fields
  object:
    metadata: {name: example-15-0}
    spec:
      maxReplicas: 5
      scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: d}
      targetCPUUtilizationPercentage: 50
  stored:
    metadata: {name: example-15-0}
    spec:
      scaleTargetRef: {kind: Deployment, name: d, apiVersion: apps/v1}
      minReplicas: 1
      maxReplicas: 5
      targetCPUUtilizationPercentage: 50
    status: {currentReplicas: 0, desiredReplicas: 0}
  row: {Name: example-15-0, Reference: Deployment/d, Targets: 'cpu: <unknown>/50%', MinPods: '1', MaxPods: 5, Replicas: 0}
- name: remove spec.scaleTargetRef
  object:
    metadata: {name: example-15-0}
    spec: {maxReplicas: 5, targetCPUUtilizationPercentage: 50}
  errors: ['spec.scaleTargetRef.apiVersion: Invalid value: "": apiVersion must specify API group', 'spec.scaleTargetRef.kind: Required value', 'spec.scaleTargetRef.name:
      Required value']
- name: remove spec
  object:
    metadata: {name: example-15-0}
  errors: ['spec.maxReplicas: Invalid value: 0: must be greater than 0', 'spec.maxReplicas: Invalid value: 0: must be greater than or equal to `minReplicas`', 'spec.scaleTargetRef.apiVersion:
      Invalid value: "": apiVersion must specify API group', 'spec.scaleTargetRef.kind: Required value', 'spec.scaleTargetRef.name: Required value']
- name: remove spec.scaleTargetRef.apiVersion
  object:
    metadata: {name: example-15-0}
    spec:
      maxReplicas: 5
      scaleTargetRef: {kind: Deployment, name: d}
      targetCPUUtilizationPercentage: 50
  errors: ['spec.scaleTargetRef.apiVersion: Invalid value: "": apiVersion must specify API group']
