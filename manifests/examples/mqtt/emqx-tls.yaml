# TLS from a Secret of the type kubernetes.io/tls. A renewed certificate is reloaded.
apiVersion: brokerkeeper.dev/v1alpha1
kind: MqttBroker
metadata:
  name: emqx-tls
spec:
  engine: emqx
  version: 5.10.0
  users:
    - name: app
  listeners:
    - {protocol: tls, certificate: tls.crt, key: tls.key, tlsVersions: [TLSv1.2, TLSv1.3]}
  files:
    - {name: tls.crt, contentFrom: {secretKeyRef: {name: broker-tls, key: tls.crt}}}
    - {name: tls.key, contentFrom: {secretKeyRef: {name: broker-tls, key: tls.key}}}
  extraConfig: |
    listeners.ssl.default.ssl_options.handshake_timeout = 5s
    listeners.ssl.default.ssl_options.gc_after_handshake = true
  emqx:
    license: {secretKeyRef: {name: emqx, key: license}}
  kubernetes:
    replicas: 2
    storage: 10Gi
    serviceType: LoadBalancer
