- name: defaults
  object:
    spec:
      serviceAccount: default
      automountServiceAccountToken: false
      hostNetwork: true
      volumes:
      - {name: v}
      - name: s
        secret: {secretName: s}
      containers:
      - name: c
        image: nginx
        ports:
        - {containerPort: 80}
        resources:
          limits: {cpu: 0.5m}
        readinessProbe:
          httpGet: {port: 80}
    metadata: {name: case-0}
  row: {Name: case-0, Ready: 0/1, Status: Pending, Restarts: '0', IP: <none>, Node: <none>, Nominated Node: <none>, Readiness Gates: <none>}
  stored:
    metadata: {name: case-0, generation: 1}
    spec:
      volumes:
      - name: v
        emptyDir: {}
      - name: s
        secret: {secretName: s, defaultMode: 420}
      containers:
      - name: c
        image: nginx
        ports:
        - {hostPort: 80, containerPort: 80, protocol: TCP}
        resources:
          limits: {cpu: 1m}
          requests: {cpu: 1m}
        readinessProbe:
          httpGet: {path: /, port: 80, scheme: HTTP}
          timeoutSeconds: 1
          periodSeconds: 10
          successThreshold: 1
          failureThreshold: 3
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        imagePullPolicy: Always
      restartPolicy: Always
      terminationGracePeriodSeconds: 30
      dnsPolicy: ClusterFirst
      serviceAccountName: default
      serviceAccount: default
      automountServiceAccountToken: false
      hostNetwork: true
      securityContext: {}
      schedulerName: default-scheduler
      enableServiceLinks: true
    status: {phase: Pending, qosClass: Burstable}
- name: no containers
  object:
    spec: {restartPolicy: always, dnsPolicy: None}
    metadata: {name: case-1}
  errors: ['spec.containers: Required value', 'spec.dnsConfig: Required value: must provide `dnsConfig` when `dnsPolicy` is None', 'spec.restartPolicy:
      Unsupported value: "always": supported values: "Always", "OnFailure", "Never"']
- name: containers
  object:
    spec:
      containers:
      - name: c
        ports:
        - {containerPort: 0}
        - {containerPort: 1, name: A, protocol: tcp}
      - {name: c, image: ' x', imagePullPolicy: never}
      initContainers:
      - name: i
        image: x
        livenessProbe: {}
    metadata: {name: case-2}
  errors: ['spec.containers[0].image: Required value', 'spec.containers[0].ports[0].containerPort: Required value', 'spec.containers[0].ports[1].name:
      Invalid value: "A": must contain at least one letter (a-z)', 'spec.containers[0].ports[1].name: Invalid value: "A": must contain only alpha-numeric
      characters (a-z, 0-9), and hyphens (-)', 'spec.containers[0].ports[1].protocol: Unsupported value: "tcp": supported values: "SCTP", "TCP",
      "UDP"', 'spec.containers[1].image: Invalid value: " x": must not have leading or trailing whitespace', 'spec.containers[1].imagePullPolicy:
      Unsupported value: "never": supported values: "Always", "IfNotPresent", "Never"', 'spec.containers[1].name: Duplicate value: "c"', 'spec.initContainers[0].livenessProbe:
      Forbidden: may not be set for init containers without restartPolicy=Always']
# Recorded from 1.34, with fileKeyRef added to the message: it is on by default since 1.35.
- name: env and probes
  object:
    spec:
      containers:
      - name: c
        image: x
        env:
        - name: a
          valueFrom: {}
        - name: b
          valueFrom:
            fieldRef: {fieldPath: x}
        - name: c
          valueFrom:
            resourceFieldRef: {resource: limits.cpu, divisor: 2}
        envFrom:
        - {}
        - secretRef: {}
        livenessProbe: {successThreshold: 2, periodSeconds: -1}
        lifecycle:
          preStop:
            sleep: {seconds: 99}
    metadata: {name: case-3}
  errors: ['spec.containers[0].envFrom: Invalid value: "": must specify one of: `configMapRef` or `secretRef`', 'spec.containers[0].envFrom[1].secretRef.name:
      Required value', 'spec.containers[0].env[0].valueFrom: Invalid value: "": must specify one of: `fieldRef`, `resourceFieldRef`, `configMapKeyRef`, `secretKeyRef` or `fileKeyRef`', 'spec.containers[0].env[1].valueFrom.fieldRef.fieldPath: Invalid value: "x": error converting fieldPath: field label
      not supported: x', 'spec.containers[0].env[2].valueFrom.resourceFieldRef.divisor: Invalid value: "limits.cpu": only divisor''s values 1m
      and 1 are supported with the cpu resource', 'spec.containers[0].lifecycle.preStop.sleep: Invalid value: 99: must be non-negative and less
      than terminationGracePeriodSeconds (30)', 'spec.containers[0].livenessProbe.periodSeconds: Invalid value: -1: must be greater than or equal
      to 0', 'spec.containers[0].livenessProbe.successThreshold: Invalid value: 2: must be 1', 'spec.containers[0].livenessProbe: Required value:
      must specify a handler type']
- name: resources
  object:
    spec:
      containers:
      - name: c
        image: x
        resources:
          requests: {cpu: 2, a.io/gpu: 1}
          limits: {cpu: 1, Memory: 1}
          claims:
          - {name: x}
    metadata: {name: case-4}
  errors: ['spec.containers[0].resources.claims[0]: Not found: "x": must be one of the names in pod.spec.resourceClaims which is empty', 'spec.containers[0].resources.limits:
      Required value: Limit must be set for non overcommitable resources', 'spec.containers[0].resources.limits[Memory]: Invalid value: "Memory":
      must be a standard resource for containers', 'spec.containers[0].resources.limits[Memory]: Invalid value: "Memory": must be a standard resource
      type or fully qualified', 'spec.containers[0].resources.requests: Invalid value: "2": must be less than or equal to cpu limit of 1', 'spec.containers[0].resources.requests[Memory]:
      Invalid value: "Memory": must be a standard resource for containers', 'spec.containers[0].resources.requests[Memory]: Invalid value: "Memory":
      must be a standard resource type or fully qualified']
- name: volumes
  object:
    spec:
      volumes:
      - name: a
        configMap: {defaultMode: -1}
      - name: b
        emptyDir: {}
        hostPath: {path: /}
      - name: c
        nfs: {}
      - name: d
        downwardAPI:
          items:
          - {path: ../x}
      - name: e
        ephemeral:
          volumeClaimTemplate:
            spec: {}
      containers:
      - name: c
        image: x
        volumeMounts:
        - {name: a, mountPath: /a, subPath: /x}
        - {name: z, mountPath: /a}
    metadata: {name: case-5}
  errors: ['spec.containers[0].volumeMounts.subPath: Invalid value: "/x": must be a relative path', 'spec.containers[0].volumeMounts[0].name:
      Not found: "a"', 'spec.containers[0].volumeMounts[1].mountPath: Invalid value: "/a": must be unique', 'spec.containers[0].volumeMounts[1].name:
      Not found: "z"', 'spec.volumes[0].configMap.defaultMode: Invalid value: -1: must be a number between 0 and 0777 (octal), both inclusive',
    'spec.volumes[0].configMap.name: Required value', 'spec.volumes[1].hostPath: Forbidden: may not specify more than 1 volume type', 'spec.volumes[2].nfs.path:
      Invalid value: "": must be an absolute path', 'spec.volumes[2].nfs.path: Required value', 'spec.volumes[2].nfs.server: Required value',
    'spec.volumes[3].downwardAPI.path: Invalid value: "../x": must not contain ''..''', 'spec.volumes[3].downwardAPI: Required value: one of fieldRef
      and resourceFieldRef is required', 'spec.volumes[4].ephemeral.volumeClaimTemplate.spec.accessModes: Required value: at least 1 access mode
      is required', 'spec.volumes[4].ephemeral.volumeClaimTemplate.spec.resources[storage]: Required value']
- name: scheduling
  object:
    spec:
      tolerations:
      - {operator: Equal}
      - {key: a, effect: x}
      topologySpreadConstraints:
      - {}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - {key: a, operator: In}
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm: {topologyKey: a}
      containers:
      - {name: c, image: x}
    metadata: {name: case-6}
  errors: ['spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0].matchExpressions[0].values: Required
      value: must be specified when `operator` is ''In'' or ''NotIn''', 'spec.affinity.podAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].weight:
      Invalid value: 0: must be in the range 1-100', 'spec.tolerations[0].operator: Invalid value: "Equal": operator must be Exists when `key`
      is empty, which means "match all values and all keys"', 'spec.tolerations[1].effect: Unsupported value: "x": supported values: "NoSchedule",
      "PreferNoSchedule", "NoExecute"', 'spec.topologySpreadConstraints[0].maxSkew: Invalid value: 0: must be greater than zero', 'spec.topologySpreadConstraints[0].topologyKey:
      Required value: can not be empty', 'spec.topologySpreadConstraints[0].whenUnsatisfiable: Unsupported value: "": supported values: "DoNotSchedule",
      "ScheduleAnyway"']
- name: security
  object:
    spec:
      os: {name: windows}
      securityContext:
        runAsUser: -1
        seccompProfile: {}
        sysctls:
        - {name: ''}
      containers:
      - name: c
        image: x
        securityContext: {procMount: Unmasked}
    metadata: {name: case-7}
  errors: ['spec.containers[0].securityContext.procMount: Forbidden: cannot be set for a windows pod', 'spec.containers[0].securityContext.procMount:
      Invalid value: "Unmasked": `hostUsers` must be false to use `Unmasked`', 'spec.securityContext.runAsUser: Forbidden: cannot be set for a
      windows pod', 'spec.securityContext.runAsUser: Invalid value: -1: must be between 0 and 2147483647, inclusive', 'spec.securityContext.seccompProfile.type:
      Required value: type is required when seccompProfile is set', 'spec.securityContext.seccompProfile: Forbidden: cannot be set for a windows
      pod', 'spec.securityContext.sysctls: Forbidden: cannot be set for a windows pod', 'spec.securityContext.sysctls[0].name: Required value']
- name: warnings
  object:
    spec:
      nodeSelector: {beta.kubernetes.io/os: linux}
      imagePullSecrets:
      - {name: a}
      - {name: a}
      containers:
      - name: c
        image: x
        env:
        - {name: a}
        - {name: a}
        ports:
        - {containerPort: 1}
        - {containerPort: 1}
        resources:
          requests: {memory: 100m}
    metadata: {name: case-8}
  row: {Name: case-8, Ready: 0/1, Status: Pending, Restarts: '0', IP: <none>, Node: <none>, Nominated Node: <none>, Readiness Gates: <none>}
  stored:
    metadata: {name: case-8, generation: 1}
    spec:
      containers:
      - name: c
        image: x
        ports:
        - {containerPort: 1, protocol: TCP}
        - {containerPort: 1, protocol: TCP}
        env:
        - {name: a}
        - {name: a}
        resources:
          requests: {memory: 100m}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        imagePullPolicy: Always
      restartPolicy: Always
      terminationGracePeriodSeconds: 30
      dnsPolicy: ClusterFirst
      nodeSelector: {beta.kubernetes.io/os: linux}
      securityContext: {}
      imagePullSecrets:
      - {name: a}
      - {name: a}
      schedulerName: default-scheduler
      enableServiceLinks: true
    status: {phase: Pending, qosClass: Burstable}
  warnings: ['spec.containers[0].env[1]: hides previous definition of "a", which may be dropped when using apply', 'spec.containers[0].ports[1]:
      duplicate port definition with spec.containers[0].ports[0]', 'spec.containers[0].resources.requests[memory]: fractional byte value "100m"
      is invalid, must be an integer', 'spec.imagePullSecrets[1].name: duplicate name "a"', 'spec.nodeSelector[beta.kubernetes.io/os]: deprecated
      since v1.14; use "kubernetes.io/os" instead']
- name: new image
  object:
    spec:
      containers:
      - {name: c, image: x}
    metadata: {name: case-9}
  patch:
    spec:
      containers:
      - {name: c, image: z, imagePullPolicy: Always}
  row: {Name: case-9, Ready: 0/1, Status: Pending, Restarts: '0', IP: <none>, Node: <none>, Nominated Node: <none>, Readiness Gates: <none>}
  stored:
    metadata: {name: case-9, generation: 2}
    spec:
      containers:
      - name: c
        image: z
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        imagePullPolicy: Always
      restartPolicy: Always
      terminationGracePeriodSeconds: 30
      dnsPolicy: ClusterFirst
      securityContext: {}
      schedulerName: default-scheduler
      enableServiceLinks: true
    status: {phase: Pending, qosClass: BestEffort}
- name: new hostname
  object:
    spec:
      containers:
      - {name: c, image: x}
    metadata: {name: case-10}
  patch:
    spec: {hostname: h}
  errors: ['spec: Forbidden: pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`,`spec.tolerations`
      (only additions to existing tolerations),`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)']
