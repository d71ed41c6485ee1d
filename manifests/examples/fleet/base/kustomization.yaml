resources: [orders.yaml]
configurations: [references.yaml]
