# One NanoMQ instance that takes over from another, with the address and the passwords that its devices already have.
apiVersion: brokerkeeper.dev/v1alpha1
kind: MqttBroker
metadata:
  name: pit-wall
  annotations:
    brokerkeeper.dev/approval: required # the address moves only when you say so
spec:
  engine: nanomq
  version: 0.25.6-full
  users:
    - {name: car, passwordFrom: {secretsManager: pit-wall, jsonKey: car}}
    - {name: backend, passwordFrom: {secretsManager: pit-wall, jsonKey: backend}}
  extraConfig: |
    sqlite {mounted_file_path = "/var/lib/nanomq/"}
  ec2:
    instanceType: t4g.small
    subnetID: subnet-0a11111111111111a
    instanceProfile: mqtt-broker
    rootVolumeSize: 20
    dataVolume: {size: 10}
    elasticIPAllocationID: eipalloc-0e55555555555555e
    ingress:
      - cidr: 0.0.0.0/0 # cars are on mobile networks
      - securityGroupID: sg-0d44444444444444d
  tags:
    Role: broker
