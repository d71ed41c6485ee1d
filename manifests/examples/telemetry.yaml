apiVersion: brokerkeeper.dev/v1alpha1
kind: MqttBroker
metadata:
  name: telemetry
spec:
  engine: mosquitto # or nanomq, emqx
  version: 2.0.20
  listeners:
    - protocol: tcp
      port: 1883
  users:
    # A password is generated unless passwordFrom names one:
    # {secretsManager: ID} or {parameter: NAME}.
    - name: vehicle
    - name: ingest
  acl: # the first match wins; with rules present, what matches none is denied
    - user: vehicle
      allow: publish
      topics: ["telemetry/#"]
    - user: ingest
      allow: subscribe
      topics: ["telemetry/#"]
  ec2:
    instanceType: t4g.small
    subnetID: subnet-0a11111111111111a
    instanceProfile: mqtt-broker
    dataVolume: {size: 10} # keeps sessions and retained messages
    elasticIP: true
    ingress:
      - cidr: 203.0.113.0/24
      - securityGroupID: sg-0d44444444444444d
  tags:
    team: vehicles
