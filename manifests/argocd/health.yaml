# Health checks for every kind, as a patch:
#   kubectl --namespace argocd patch configmap argocd-cm --patch-file manifests/argocd/health.yaml
# It replaces the key `resource.customizations`. If you have that already, add these two entries to it.
data:
  resource.customizations: |
    "brokerkeeper.dev/*":
      health.lua: &check |
        local status = obj.status or {}
        for _, condition in ipairs(status.conditions or {}) do
          -- ACK's CRDs drop observedGeneration.
          local generation = status.observedGeneration or obj.metadata.generation
          if condition.type == "Ready" and generation == obj.metadata.generation then
            local health = "Progressing"
            if condition.status == "True" then
              health = "Healthy"
            elseif condition.reason == "Refused" or condition.reason == "Failed" then
              health = "Degraded"
            elseif (obj.metadata.annotations or {})["brokerkeeper.dev/paused"] == "true" then
              health = "Suspended"
            end
            return {status = health, message = condition.message}
          end
        end
        return {status = "Progressing", message = "brokerkeeper has not seen this edit yet."}
    "kafka.services.k8s.aws/*":
      health.lua: *check
