# Kubernetes spells the duplicate port with the field names of its internal type.
- name: ports
  object:
    spec:
      ports:
      - {port: 0}
      - {port: 80, name: a}
      - {port: 80, name: a}
      externalTrafficPolicy: Local
      loadBalancerSourceRanges: [10.0.0.0/8]
    metadata: {name: case-16}
  errors: ['spec.LoadBalancerSourceRanges: Forbidden: may only be used when `type` is ''LoadBalancer''', 'spec.externalTrafficPolicy: Invalid
      value: "Local": may only be set for externally-accessible services', 'spec.ports[0].name: Required value', 'spec.ports[0].port: Invalid
      value: 0: must be between 1 and 65535, inclusive', 'spec.ports[0].targetPort: Invalid value: 0: must be between 1 and 65535, inclusive',
    'spec.ports[2].name: Duplicate value: "a"', 'spec.ports[2]: Duplicate value: {"protocol":"TCP","port":80,"targetPort":0}']
- name: headless
  object:
    spec: {clusterIP: None}
    metadata: {name: case-19}
  row: {Name: case-19, Type: ClusterIP, Cluster-IP: None, External-IP: <none>, Port(s): <none>, Selector: <none>}
  stored:
    metadata: {name: case-19}
    spec:
      clusterIP: None
      clusterIPs: [None]
      type: ClusterIP
      sessionAffinity: None
      ipFamilies: [IPv4, IPv6]
      ipFamilyPolicy: RequireDualStack
      internalTrafficPolicy: Cluster
    status:
      loadBalancer: {}
- name: to external name
  object:
    spec:
      type: NodePort
      clusterIP: 10.96.0.50
      ports:
      - {port: 80, nodePort: 30001}
    metadata: {name: case-20}
  patch:
    spec: {type: ExternalName, externalName: a.test}
  row: {Name: case-20, Type: ExternalName, Cluster-IP: <none>, External-IP: a.test, Port(s): 80/TCP, Selector: <none>}
  stored:
    metadata: {name: case-20}
    spec:
      ports:
      - {protocol: TCP, port: 80, targetPort: 80}
      type: ExternalName
      sessionAffinity: None
      externalName: a.test
    status:
      loadBalancer: {}
- name: allocations kept
  object:
    spec:
      type: NodePort
      clusterIP: 10.96.0.51
      ports:
      - {port: 80, nodePort: 30002}
    metadata: {name: case-21}
  patch:
    spec:
      clusterIP: null
      clusterIPs: null
      ports:
      - {port: 81}
  row: {Name: case-21, Type: NodePort, Cluster-IP: 10.96.0.51, External-IP: <none>, Port(s): '81:30002/TCP', Selector: <none>}
  stored:
    metadata: {name: case-21}
    spec:
      ports:
      - {protocol: TCP, port: 81, targetPort: 81, nodePort: 30002}
      clusterIP: 10.96.0.51
      clusterIPs: [10.96.0.51]
      type: NodePort
      sessionAffinity: None
      externalTrafficPolicy: Cluster
      ipFamilies: [IPv4]
      ipFamilyPolicy: SingleStack
      internalTrafficPolicy: Cluster
    status:
      loadBalancer: {}
- name: new address
  object:
    spec:
      clusterIP: 10.96.0.52
      ports:
      - {port: 80}
    metadata: {name: case-22}
  patch:
    spec: {clusterIP: 10.96.0.53}
  errors: ['spec.clusterIPs[0]: Invalid value: ["10.96.0.53"]: may not change once set']
- name: unknown family
  object:
    spec:
      clusterIP: 10.96.0.52
      ports:
      - {port: 80}
    metadata: {name: case-23}
  patch:
    spec: {ipFamilies: [IPv42]}
  errors:
  - 'spec.ipFamilies[0]: Unsupported value: "IPv42": supported values: "IPv4", "IPv6"'
- name: other family
  object:
    spec:
      clusterIP: 10.96.0.52
      ports:
      - {port: 80}
    metadata: {name: case-24}
  patch:
    spec: {ipFamilies: [IPv6]}
  errors:
  - 'spec.clusterIPs[0]: Invalid value: "10.96.0.52": expected an IPv6 value as indicated by `ipFamilies[0]`'
- name: address twice
  object:
    spec:
      clusterIP: 10.96.0.52
      ports:
      - {port: 80}
    metadata: {name: case-25}
  patch:
    spec: {clusterIPs: [10.96.0.52, 10.96.0.52]}
  errors:
  - 'spec.clusterIPs: Invalid value: ["10.96.0.52","10.96.0.52"]: may specify no more than one IP for each IP family'
- name: three addresses
  object:
    spec:
      clusterIP: 10.96.0.52
      ports:
      - {port: 80}
    metadata: {name: case-26}
  patch:
    spec: {clusterIPs: [10.96.0.52, 10.96.0.52, 10.96.0.52]}
  errors:
  - 'spec.clusterIPs: Invalid value: ["10.96.0.52","10.96.0.52","10.96.0.52"]: may only hold up to 2 values'
  - 'spec.clusterIPs: Invalid value: ["10.96.0.52","10.96.0.52","10.96.0.52"]: may specify no more than one IP for each IP family'
- name: None twice
  object:
    spec: {clusterIP: None}
    metadata: {name: case-27}
  patch:
    spec: {clusterIPs: [None, None]}
  errors: ['spec.clusterIPs: Invalid value: ["None","None"]: ''None'' must be the first and only value']
