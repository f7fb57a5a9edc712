- name: most fields
  object:
    metadata: {name: example-14-0}
    spec:
      behavior:
        scaleDown:
          policies:
          - {periodSeconds: 60, type: Pods, value: 1}
          selectPolicy: Min
          stabilizationWindowSeconds: 60
      maxReplicas: 5
      metrics:
      - pods:
          metric: {name: m}
          target: {averageValue: '3', type: AverageValue}
        type: Pods
      - object:
          describedObject: {apiVersion: v1, kind: Service, name: s}
          metric: {name: m}
          target: {type: Value, value: '3'}
        type: Object
      - external:
          metric: {name: m}
          target: {type: Value, value: '3'}
        type: External
      - containerResource:
          container: c
          name: cpu
          target: {averageUtilization: 50, type: Utilization}
        type: ContainerResource
      minReplicas: 2
      scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: d}
  stored:
    metadata: {name: example-14-0}
    spec:
      scaleTargetRef: {kind: Deployment, name: d, apiVersion: apps/v1}
      minReplicas: 2
      maxReplicas: 5
      metrics:
      - type: Pods
        pods:
          metric: {name: m}
          target: {type: AverageValue, averageValue: '3'}
      - type: Object
        object:
          describedObject: {kind: Service, name: s, apiVersion: v1}
          target: {type: Value, value: '3'}
          metric: {name: m}
      - type: External
        external:
          metric: {name: m}
          target: {type: Value, value: '3'}
      - type: ContainerResource
        containerResource:
          name: cpu
          target: {type: Utilization, averageUtilization: 50}
          container: c
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 0
          selectPolicy: Max
          policies:
          - {type: Pods, value: 4, periodSeconds: 15}
          - {type: Percent, value: 100, periodSeconds: 15}
        scaleDown:
          stabilizationWindowSeconds: 60
          selectPolicy: Min
          policies:
          - {type: Pods, value: 1, periodSeconds: 60}
    status: {desiredReplicas: 0, currentMetrics: null}
  row: {Name: example-14-0, Reference: Deployment/d, Targets: '<unknown>/3, <unknown>/3 + 2 more...', MinPods: '2', MaxPods: 5, Replicas: 0}
- name: remove spec.metrics.3.containerResource
  object:
    metadata: {name: example-14-0}
    spec:
      behavior:
        scaleDown:
          policies:
          - {periodSeconds: 60, type: Pods, value: 1}
          selectPolicy: Min
          stabilizationWindowSeconds: 60
      maxReplicas: 5
      metrics:
      - pods:
          metric: {name: m}
          target: {averageValue: '3', type: AverageValue}
        type: Pods
      - object:
          describedObject: {apiVersion: v1, kind: Service, name: s}
          metric: {name: m}
          target: {type: Value, value: '3'}
        type: Object
      - external:
          metric: {name: m}
          target: {type: Value, value: '3'}
        type: External
      - {type: ContainerResource}
      minReplicas: 2
      scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: d}
  errors: ['spec.metrics[3].containerResource: Required value: must populate information for the given metric source']
- name: remove spec.metrics.1.object
  object:
    metadata: {name: example-14-0}
    spec:
      behavior:
        scaleDown:
          policies:
          - {periodSeconds: 60, type: Pods, value: 1}
          selectPolicy: Min
          stabilizationWindowSeconds: 60
      maxReplicas: 5
      metrics:
      - pods:
          metric: {name: m}
          target: {averageValue: '3', type: AverageValue}
        type: Pods
      - {type: Object}
      - external:
          metric: {name: m}
          target: {type: Value, value: '3'}
        type: External
      - containerResource:
          container: c
          name: cpu
          target: {averageUtilization: 50, type: Utilization}
        type: ContainerResource
      minReplicas: 2
      scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: d}
  errors: ['spec.metrics[1].object: Required value: must populate information for the given metric source']
- name: remove spec.metrics.1.object.describedObject
  object:
    metadata: {name: example-14-0}
    spec:
      behavior:
        scaleDown:
          policies:
          - {periodSeconds: 60, type: Pods, value: 1}
          selectPolicy: Min
          stabilizationWindowSeconds: 60
      maxReplicas: 5
      metrics:
      - pods:
          metric: {name: m}
          target: {averageValue: '3', type: AverageValue}
        type: Pods
      - object:
          metric: {name: m}
          target: {type: Value, value: '3'}
        type: Object
      - external:
          metric: {name: m}
          target: {type: Value, value: '3'}
        type: External
      - containerResource:
          container: c
          name: cpu
          target: {averageUtilization: 50, type: Utilization}
        type: ContainerResource
      minReplicas: 2
      scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: d}
  errors: ['spec.metrics[1].object.describedObject.kind: Required value', 'spec.metrics[1].object.describedObject.name: Required value']
