apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sites.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Site, plural: sites}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Host, type: string, jsonPath: .spec.host}
        - {name: Ready, type: integer, jsonPath: .status.readyReplicas}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [image]
              properties:
                host:
                  type: string
                  description: The name that the site is listed under.
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: a site cannot move}
                image: {type: string}
                replicas: {type: integer, minimum: 1, default: 2}
            status:
              type: object
              properties:
                readyReplicas: {type: integer}
