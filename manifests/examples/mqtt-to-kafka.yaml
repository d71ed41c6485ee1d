# Vehicles publish to Mosquitto, and a connector copies their messages to a topic. See docs/guides/mqtt-to-kafka.md.
apiVersion: kafka.services.k8s.aws/v1alpha1
kind: Cluster
metadata:
  name: fleet
spec:
  name: fleet
  kafkaVersion: 3.9.x
  numberOfBrokerNodes: 3
  brokerNodeGroupInfo:
    instanceType: kafka.m7g.large
    clientSubnets: [subnet-0a11111111111111a, subnet-0b22222222222222b, subnet-0c33333333333333c]
    securityGroups: [sg-0d44444444444444d]
  clientAuthentication:
    sasl: {iam: {enabled: true}}
---
apiVersion: brokerkeeper.dev/v1alpha1
kind: Topic
metadata:
  name: positions
spec:
  clusterRef: {from: {name: fleet}}
  partitions: 6
---
apiVersion: brokerkeeper.dev/v1alpha1
kind: MqttBroker
metadata:
  name: vehicles
spec:
  engine: mosquitto
  version: 2.0.20
  users:
    - name: vehicle
    - name: kafka
  acl:
    - {user: vehicle, allow: publish, topics: ["positions/#"]}
    - {user: kafka, allow: subscribe, topics: ["positions/#"]}
  ec2:
    instanceType: t4g.small
    subnetID: subnet-0a11111111111111a
    instanceProfile: mqtt-broker
    dataVolume: {size: 10} # keeps the connector's session and its queue
    ingress:
      - cidr: 203.0.113.0/24 # the vehicles
      - securityGroupID: sg-0d44444444444444d # the connector, which is in the cluster's group
---
apiVersion: brokerkeeper.dev/v1alpha1
kind: Connector
metadata:
  name: positions-from-mqtt
spec:
  clusterRef: {from: {name: fleet}}
  connectVersion: 3.7.x
  plugin: s3://msk-plugins-example/camel-mqtt5.zip
  roleARN: arn:aws:iam::123456789012:role/msk-connect-positions
  capacity: {workers: 1}
  logs: {logGroup: positions-from-mqtt}
  mqtt:
    brokerRef: {from: {name: vehicles}}
    user: kafka
  worker:
    value.converter: org.apache.kafka.connect.converters.ByteArrayConverter
    config.providers: ssm
    config.providers.ssm.class: com.amazonaws.kafka.config.providers.SsmParamStoreConfigProvider
  config:
    connector.class: org.apache.camel.kafkaconnector.mqtt5source.CamelMqtt5sourceSourceConnector
    tasks.max: 1 # all tasks would share one client id
    topics: positions
    config.action.reload: none
    camel.kamelet.mqtt5-source.topic: "positions/#"
    camel.kamelet.mqtt5-source.clientId: kafka
    camel.kamelet.mqtt5-source.brokerUrl: ${mqtt:url}
    camel.kamelet.mqtt5-source.username: ${mqtt:username}
    camel.kamelet.mqtt5-source.password: ${mqtt:password}
    # The MQTT topic is the record's key, so each vehicle's messages stay in order.
    camel.source.camelMessageHeaderKey: CamelMqttTopic
    # The broker keeps each message until the task has taken it, and the session outlasts a worker.
    camel.component.paho-mqtt5.manualAcksEnabled: true
    camel.component.paho-mqtt5.qos: 1
    camel.component.paho-mqtt5.cleanStart: false
    camel.component.paho-mqtt5.sessionExpiryInterval: 604800
    # Without these two, a burst overflows the connector's own queue of 1,000 messages.
    camel.component.paho-mqtt5.receiveMaximum: 1000
    camel.component.seda.defaultBlockWhenFull: true
    # Without these two, a task that starts with messages waiting for it hangs.
    camel.routecontroller.enabled: true
    camel.routecontroller.includeRoutes: "paho-mqtt5:*"
    # A batch waits this many milliseconds to fill.
    camel.source.maxPollDuration: 100
