- name: most fields
  object:
    metadata: {name: example-36-0}
    spec:
      limited:
        borrowingLimitPercent: 5
        lendablePercent: 5
        limitResponse:
          queuing: {handSize: 4, queues: 16}
          type: Queue
      type: Limited
  stored:
    metadata: {name: example-36-0, generation: 1}
    spec:
      type: Limited
      limited:
        nominalConcurrencyShares: 30
        limitResponse:
          type: Queue
          queuing: {queues: 16, handSize: 4, queueLengthLimit: 50}
        lendablePercent: 5
        borrowingLimitPercent: 5
    status: {}
  row: {Name: example-36-0, Type: Limited, NominalConcurrencyShares: 30, Queues: 16, HandSize: 4, QueueLengthLimit: 50}
- name: remove spec.limited.limitResponse.queuing
  object:
    metadata: {name: example-36-0}
    spec:
      limited:
        borrowingLimitPercent: 5
        lendablePercent: 5
        limitResponse: {type: Queue}
      type: Limited
  errors: ['spec.limited.limitResponse.queuing: Required value: must not be empty if limited.limitResponse.type is Limited']
- name: wrong case spec.type
  object:
    metadata: {name: example-36-0}
    spec:
      limited:
        borrowingLimitPercent: 5
        lendablePercent: 5
        limitResponse:
          queuing: {handSize: 4, queues: 16}
          type: Queue
      type: limited
  errors: ['spec.type: Unsupported value: "limited": supported values: "Exempt", "Limited"']
- name: remove spec.limited.limitResponse.type
  object:
    metadata: {name: example-36-0}
    spec:
      limited:
        borrowingLimitPercent: 5
        lendablePercent: 5
        limitResponse:
          queuing: {handSize: 4, queues: 16}
      type: Limited
  errors: ['spec.limited.limitResponse.type: Unsupported value: "": supported values: "Queue", "Reject"']
