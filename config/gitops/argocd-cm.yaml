# Health checks for Argo CD, as a patch of its ConfigMap. They need none of Lua's optional libraries.
# None asks for Ready Nodes, since the CNI often comes in a later wave.
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm, namespace: argocd}
data:
  resource.customizations.health.controlplane.cluster.x-k8s.io_KubeadmControlPlane: |
    local status = obj.status or {}
    local byType = {}
    for _, condition in ipairs(status.conditions or {}) do
      byType[condition.type] = condition
    end
    local function is(name, value)
      return byType[name] ~= nil and byType[name].status == value
    end
    local function because(health, name)
      local message = (byType[name] or {}).message or ""
      return {status = health, message = message ~= "" and message or name .. " is " .. ((byType[name] or {}).status or "not reported yet")}
    end

    if is("Paused", "True") then return because("Suspended", "Paused") end
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Keelson has not seen this spec yet"}
    end
    if is("RolloutStalled", "True") then return because("Degraded", "RolloutStalled") end
    for _, name in ipairs({"Deleting", "RollingOut", "ScalingUp", "ScalingDown"}) do
      if is(name, "True") then return because("Progressing", name) end
    end
    if is("Initialized", "True") and is("Available", "False") then return because("Degraded", "Available") end
    if is("RolloutHeld", "True") then return because("Suspended", "RolloutHeld") end
    for _, name in ipairs({"Available", "MachinesUpToDate"}) do
      if not is(name, "True") then return because("Progressing", name) end
    end
    return {status = "Healthy", message = "Every Machine is up to date"}
  # A Cluster does not show RolloutStalled, so a stalled one stays Progressing.
  resource.customizations.health.cluster.x-k8s.io_Cluster: |
    local current = {}
    for _, condition in ipairs((obj.status or {}).conditions or {}) do
      if condition.observedGeneration == obj.metadata.generation then
        current[condition.type] = condition
      end
    end
    local function is(name, value)
      return current[name] ~= nil and current[name].status == value
    end
    local function because(health, name)
      local condition = current[name] or {status = "not reported for this spec yet"}
      return {status = health, message = name .. " is " .. condition.status .. ((condition.message or "") ~= "" and ": " .. condition.message or "")}
    end

    if is("Paused", "True") then return because("Suspended", "Paused") end
    -- Cluster API counts workers that wait as rolling out. It copies this reason from the control plane.
    if is("ControlPlaneAvailable", "True") and current.ControlPlaneAvailable.reason == "WorkersHeld" and not is("Deleting", "True") then
      return {status = "Suspended", message = "Its workers are held: the control plane's RolloutHeld condition says why"}
    end
    for _, name in ipairs({"Deleting", "RollingOut"}) do
      if is(name, "True") then return because("Progressing", name) end
    end
    if not is("ControlPlaneAvailable", "True") then return because("Progressing", "ControlPlaneAvailable") end
    -- Outdated Machines with no rollout are held.
    if is("ControlPlaneMachinesUpToDate", "False") then return because("Suspended", "ControlPlaneMachinesUpToDate") end
    if not is("ControlPlaneMachinesUpToDate", "True") then return because("Progressing", "ControlPlaneMachinesUpToDate") end
    if obj.spec.topology ~= nil and not is("TopologyReconciled", "True") then return because("Progressing", "TopologyReconciled") end
    if is("WorkerMachinesUpToDate", "False") then return because("Progressing", "WorkerMachinesUpToDate") end
    return {status = "Healthy", message = "Every Machine is up to date"}
  resource.customizations.health.cluster.x-k8s.io_MachineDeployment: |
    local status = obj.status or {}
    if (obj.metadata.annotations or {})["keelson.cluster.x-k8s.io/paused"] ~= nil then
      return {status = "Suspended", message = "Its change is held: the control plane's RolloutHeld condition says why"}
    end
    if obj.spec.paused then return {status = "Suspended", message = "Its owner has paused it"} end
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Cluster API has not seen this spec yet"}
    end
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "RollingOut" and condition.status == "True" then
        return {status = "Progressing", message = condition.message or "RollingOut is True"}
      end
    end
    return {status = "Healthy", message = "No Machine is outdated"}
