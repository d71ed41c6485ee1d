# The smallest broker on Kubernetes. The password of `app` is in the Secret sandbox-generated.
apiVersion: brokerkeeper.dev/v1alpha1
kind: MqttBroker
metadata:
  name: sandbox
spec:
  engine: mosquitto
  version: 2.0.20
  users:
    - name: app
  kubernetes:
    storage: 1Gi
