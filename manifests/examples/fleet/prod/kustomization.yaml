resources: [../base]
namePrefix: prod-
commonAnnotations:
  brokerkeeper.dev/wave: "2"
patches:
  - target: {kind: Cluster}
    patch: |
      - {op: replace, path: /spec/numberOfBrokerNodes, value: 6}
      - {op: add, path: /metadata/annotations/brokerkeeper.dev~1deletion-protection, value: "true"}
