# Devices log in with certificates, each to its own topics. A bridge takes their data upstream.
apiVersion: brokerkeeper.dev/v1alpha1
kind: MqttBroker
metadata:
  name: devices
spec:
  engine: mosquitto
  version: 2.0.20
  listeners:
    - protocol: tcp
    - protocol: tls
      certificate: server.crt
      key: server.key
      tlsVersions: [TLSv1.3]
      clientCertificates:
        ca: devices.crt
        revocationList: devices.crl
        checkCertificate: check.crt # a certificate that no device has, to prove each change with
        checkKey: check.key
  users:
    - name: ingest
  acl:
    - {user: ingest, allow: subscribe, topics: ["units/#"]}
    - {allow: publish, topics: ["units/${username}/#"]}
    - {allow: subscribe, topics: ["commands/${username}"]}
  files:
    - {name: server.crt, contentFrom: {secretKeyRef: {name: devices, key: server.crt}}}
    - {name: server.key, contentFrom: {secretKeyRef: {name: devices, key: server.key}}}
    - {name: devices.crt, contentFrom: {secretKeyRef: {name: devices, key: devices.crt}}}
    - {name: devices.crl, contentFrom: {secretKeyRef: {name: devices, key: devices.crl}}}
    - {name: check.crt, contentFrom: {secretKeyRef: {name: devices, key: check.crt}}}
    - {name: check.key, contentFrom: {secretKeyRef: {name: devices, key: check.key}}}
  extraConfigFrom:
    # Mosquitto's own lines: connection, address, remote_username, remote_password, topic.
    - secretKeyRef: {name: devices, key: bridge.conf}
  metrics:
    port: 9883
  kubernetes:
    storage: 10Gi
