- name: most fields
  object:
    metadata: {name: example-22-0}
    spec:
      defaultBackend:
        resource: {apiGroup: example.com, kind: B, name: b}
      ingressClassName: c
      rules:
      - host: a.example.com
        http:
          paths:
          - backend:
              service:
                name: s
                port: {number: 80}
            path: /a
            pathType: Prefix
          - backend:
              service:
                name: s
                port: {name: web}
            pathType: ImplementationSpecific
      tls:
      - hosts: ['*.example.com']
        secretName: s
  stored:
    metadata: {name: example-22-0, generation: 1}
    spec:
      ingressClassName: c
      defaultBackend:
        resource: {apiGroup: example.com, kind: B, name: b}
      tls:
      - hosts: ['*.example.com']
        secretName: s
      rules:
      - host: a.example.com
        http:
          paths:
          - path: /a
            pathType: Prefix
            backend:
              service:
                name: s
                port: {number: 80}
          - pathType: ImplementationSpecific
            backend:
              service:
                name: s
                port: {name: web}
    status:
      loadBalancer: {}
  row: {Name: example-22-0, Class: c, Hosts: a.example.com, Address: '', Ports: '80, 443'}
- name: remove spec.rules.0.http.paths.0.path
  object:
    metadata: {name: example-22-0}
    spec:
      defaultBackend:
        resource: {apiGroup: example.com, kind: B, name: b}
      ingressClassName: c
      rules:
      - host: a.example.com
        http:
          paths:
          - backend:
              service:
                name: s
                port: {number: 80}
            pathType: Prefix
          - backend:
              service:
                name: s
                port: {name: web}
            pathType: ImplementationSpecific
      tls:
      - hosts: ['*.example.com']
        secretName: s
  errors: ['spec.rules[0].http.paths[0].path: Invalid value: "": must be an absolute path']
- name: remove spec.rules.0.http.paths.0.backend.service.port.number
  object:
    metadata: {name: example-22-0}
    spec:
      defaultBackend:
        resource: {apiGroup: example.com, kind: B, name: b}
      ingressClassName: c
      rules:
      - host: a.example.com
        http:
          paths:
          - backend:
              service:
                name: s
                port: {}
            path: /a
            pathType: Prefix
          - backend:
              service:
                name: s
                port: {name: web}
            pathType: ImplementationSpecific
      tls:
      - hosts: ['*.example.com']
        secretName: s
  errors: ['spec.rules[0].http.paths[0].backend: Required value: port name or number is required']
- name: remove spec.rules.0.http.paths.1.backend
  object:
    metadata: {name: example-22-0}
    spec:
      defaultBackend:
        resource: {apiGroup: example.com, kind: B, name: b}
      ingressClassName: c
      rules:
      - host: a.example.com
        http:
          paths:
          - backend:
              service:
                name: s
                port: {number: 80}
            path: /a
            pathType: Prefix
          - {pathType: ImplementationSpecific}
      tls:
      - hosts: ['*.example.com']
        secretName: s
  errors: ['spec.rules[0].http.paths[1].backend: Invalid value: "": resource or service backend is required']
