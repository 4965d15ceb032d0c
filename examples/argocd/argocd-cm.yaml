# kubectl -n argocd patch configmap argocd-cm --type merge --patch-file argocd-cm.yaml
# The scripts use no library, so they need no useOpenLibs.
data:
  resource.customizations.health.savegate.dev_FlinkJobUpgrade: |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation or status.phase == nil then
      return {status = "Progressing", message = "Waiting for Savegate to see the spec."}
    end
    local holds, reason, message = {}, status.phase, ""
    for _, condition in ipairs(status.conditions or {}) do
      holds[condition.type] = condition.status == "True"
      if condition.type == "Ready" then
        reason, message = condition.reason, condition.message or ""
      end
    end
    if holds.Stalled then
      return {status = "Degraded", message = status.phase .. " (" .. reason .. "): " .. message}
    end
    if holds.Ready and status.watch ~= nil and status.watch.alarm ~= nil then
      return {status = "Degraded", message = status.watch.alarm .. ": the job lost state in a restart. See savegate explain."}
    end
    local waits = status.plan ~= nil and not status.plan.released
    if status.phase == "Suspended" or (waits and not holds.Ready) then
      return {status = "Suspended", message = message}
    end
    return {status = holds.Ready and "Healthy" or "Progressing", message = message}

  resource.customizations.actions.savegate.dev_FlinkJobUpgrade: |
    discovery.lua: |
      local phase = (obj.status or {}).phase
      local ended_badly = phase == "Refused" or phase == "RolledBack" or phase == "Failed"
      return {approve = {disabled = phase ~= "AwaitingApproval"}, retry = {disabled = not ended_badly}}
    definitions:
      - name: approve
        # Argo CD's server makes the request, so it is the approver. Its own log has who clicked.
        action.lua: |
          local plan = obj.status.plan.id
          return {{operation = "create", resource = {
            apiVersion = "savegate.dev/v1alpha1",
            kind = "FlinkUpgradeApproval",
            metadata = {
              name = plan .. "-argocd",
              namespace = obj.metadata.namespace,
              ownerReferences = {{
                apiVersion = obj.apiVersion, kind = obj.kind, name = obj.metadata.name, uid = obj.metadata.uid,
              }},
            },
            spec = {upgrade = obj.metadata.name, plan = plan, approver = "system:serviceaccount:argocd:argocd-server"},
          }}}
      - name: retry
        action.lua: |
          obj.metadata.annotations = obj.metadata.annotations or {}
          obj.metadata.annotations["savegate.dev/request"] = "retry:" .. obj.metadata.resourceVersion
          return obj
