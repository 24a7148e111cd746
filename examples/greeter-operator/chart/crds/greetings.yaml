apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: greetings.example.com
spec:
  group: example.com
  scope: Namespaced
  names: { kind: Greeting, plural: greetings }
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - { name: Message, type: string, jsonPath: .status.message }
        - { name: Pod, type: string, jsonPath: .status.pod }
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec: { type: object, required: [who], properties: { who: { type: string } } }
            status: { type: object, properties: { message: { type: string }, pod: { type: string } } }
