apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: verticalpodautoscalers.autoscaling.k8s.io
  annotations: {api-approved.kubernetes.io: "https://github.com/kubernetes/kubernetes/pull/63797"}
spec:
  group: autoscaling.k8s.io
  scope: Namespaced
  names: {kind: VerticalPodAutoscaler, plural: verticalpodautoscalers, shortNames: [vpa]}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Mode, type: string, jsonPath: .spec.updatePolicy.updateMode}
    - {name: CPU, type: string, jsonPath: ".status.recommendation.containerRecommendations[0].target.cpu"}
    - {name: Mem, type: string, jsonPath: ".status.recommendation.containerRecommendations[0].target.memory"}
    - {name: Provided, type: string, jsonPath: ".status.conditions[?(@.type=='RecommendationProvided')].status"}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: Sizes the requests of a workload's containers by what they have used.
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [targetRef]
            properties:
              targetRef:
                description: A built-in workload, or any object with a scale subresource.
                type: object
                required: [kind, name]
                properties: {apiVersion: {type: string}, kind: {type: string}, name: {type: string}}
                x-kubernetes-map-type: atomic
              recommenders:
                description: Naming any but "default" leaves the status to that recommender.
                type: array
                maxItems: 1
                items: {type: object, required: [name], properties: {name: {type: string}}}
              startupBoost: &boost {type: object, x-kubernetes-preserve-unknown-fields: true, description: Not acted on.}
              updatePolicy:
                type: object
                properties:
                  updateMode:
                    description: Off only recommends, and Initial sizes only new Pods. The default is Recreate.
                    type: string
                    enum: ["Off", Initial, Recreate, InPlaceOrRecreate, InPlace, Auto]
                  minReplicas: {type: integer, format: int32, minimum: 1, description: The fewest Pods at which one is updated. The default is 2.}
                  evictAfterOOMSeconds: {type: integer, format: int32, minimum: 1, description: A container that runs out of memory within this time is updated at once. The default is 600.}
                  evictionRequirements:
                    description: All must hold for a Pod to be updated.
                    type: array
                    items:
                      type: object
                      required: [resources, changeRequirement]
                      properties:
                        resources: &resources {type: array, items: {type: string, enum: [cpu, memory]}}
                        changeRequirement: {type: string, enum: [TargetHigherThanRequests, TargetLowerThanRequests]}
              resourcePolicy:
                type: object
                properties:
                  containerPolicies:
                    type: array
                    items:
                      type: object
                      properties:
                        containerName: {type: string, description: '"*" stands for those without a policy of their own.'}
                        mode: {type: string, enum: [Auto, "Off"]}
                        minAllowed: &amounts
                          type: object
                          additionalProperties: &quantity
                            x-kubernetes-int-or-string: true
                            anyOf: [{type: integer}, {type: string}]
                            pattern: '^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$'
                        maxAllowed: *amounts
                        controlledResources: *resources
                        controlledValues: {type: string, enum: [RequestsAndLimits, RequestsOnly]}
                        oomBumpUpRatio: *quantity
                        oomMinBumpUp: *quantity
                        memoryAggregationIntervalSeconds: {type: integer, format: int32, minimum: 1}
                        memoryAggregationIntervalCount: {type: integer, format: int64, minimum: 1}
                        startupBoost: *boost
          status:
            type: object
            properties:
              observedGeneration: {type: integer, format: int64}
              recommendation:
                type: object
                properties:
                  containerRecommendations:
                    type: array
                    items:
                      type: object
                      required: [target]
                      properties:
                        containerName: {type: string}
                        target: *amounts
                        lowerBound: *amounts
                        upperBound: *amounts
                        uncappedTarget: *amounts
              conditions:
                type: array
                items:
                  type: object
                  required: [type, status]
                  properties:
                    type: {type: string}
                    status: {type: string}
                    reason: {type: string}
                    message: {type: string}
                    lastTransitionTime: {type: string, format: date-time}
                    observedGeneration: {type: integer, format: int64}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: verticalpodautoscalercheckpoints.autoscaling.k8s.io
  annotations: {api-approved.kubernetes.io: "https://github.com/kubernetes/kubernetes/pull/63797"}
spec:
  group: autoscaling.k8s.io
  scope: Namespaced
  names: {kind: VerticalPodAutoscalerCheckpoint, plural: verticalpodautoscalercheckpoints, shortNames: [vpacheckpoint]}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: What the recommender has learnt about one container.
        type: object
        properties:
          spec:
            type: object
            properties: {vpaObjectName: {type: string}, containerName: {type: string}}
          status:
            type: object
            properties:
              version: {type: string}
              totalSamplesCount: {type: integer}
              lastUpdateTime: &time {type: string, format: date-time, nullable: true}
              firstSampleStart: *time
              lastSampleStart: *time
              cpuHistogram: &histogram
                type: object
                properties:
                  referenceTimestamp: *time
                  totalWeight: {type: number}
                  bucketWeights: {type: object, x-kubernetes-preserve-unknown-fields: true}
              memoryHistogram: *histogram
