//! Builds the template of a broker's pods. Any change to the output restarts running brokers.

use serde_json::{Value, json};

use super::labels::{BROKER_LABEL, REVISION_LABEL, TRIAL_LABEL};
use super::layout::{Layout, Template};
use super::{KubernetesBroker, credentials};
use crate::mqtt::bundle::CONFIG_DIRECTORY;
use crate::mqtt::losses::can_evacuate;
use crate::mqtt::spec::{Engine, FreeForm, PodTemplateSpec};

pub const OWN_VOLUMES: [&str; 6] = ["revision", "rendered", "data", STATE, CLUSTER, CREDENTIALS];
pub const AGENT_CONTAINER: &str = "check";
const CREDENTIALS: &str = "brokerkeeper-credentials";
/// An EMQX node has this many seconds to hand over its sessions and stop.
const GRACE_TO_EVACUATE: u32 = 120;
pub const OWN_CONTAINERS: [&str; 3] = ["broker", "check", "render"];
const STATE: &str = "brokerkeeper-state";
const CLUSTER: &str = "brokerkeeper-cluster";
const AGENT_IMAGE: &str = "python:3.13.1-alpine";
const VOUCH: &str = "exec python3 /revision/agent.py /rendered vouch";
const UNPACK: &str =
    "cat /revision/launch.json >/rendered/launch.json && exec python3 /revision/agent.py /rendered unpack";
const PREPARE: &str =
    "cat /revision/launch.json >/rendered/launch.json && exec python3 /revision/agent.py /rendered prepare";

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

/// Builds a readiness probe. The agent's file outlives a container, so it must be newer than the container's `/dev`.
fn checked_since_start(config_directory: &str, failure_threshold: u32) -> Value {
    let command = ["sh", "-c", &format!("test {config_directory}/.ready -nt /dev")];
    json!({"exec": {"command": command}, "periodSeconds": 5, "timeoutSeconds": 5, "failureThreshold": failure_threshold})
}

impl KubernetesBroker {
    /// Builds the template. It names both the revision and the user's mounts, so that the two always change together.
    pub(super) fn pod_template(&self, template: &Template) -> Value {
        let mut pod = self.first_layout(&template.revision);
        if template.layout >= Layout::Second {
            self.extend_to_second_layout(&mut pod, template);
        }
        if template.layout >= Layout::Third {
            self.extend_to_third_layout(&mut pod, template);
        }
        let labels = json!({BROKER_LABEL: self.header.id.name, REVISION_LABEL: template.revision});
        let mut whole = json!({"metadata": {"labels": labels}, "spec": pod});
        self.add_users_parts(&mut whole, template);
        whole
    }

    /// Adds the fields of `podTemplate`. A field that is left out adds nothing.
    fn add_users_parts(&self, whole: &mut Value, template: &Template) {
        let PodTemplateSpec {
            labels,
            annotations,
            image_pull_secrets,
            service_account_name,
            env,
            priority_class_name,
            termination_grace_period_seconds,
            sidecars,
        } = &self.spec.pod_template;
        labels.iter().flatten().for_each(|(key, value)| whole["metadata"]["labels"][key] = json!(value));
        whole["metadata"]["annotations"] = json!(annotations);
        let pod = &mut whole["spec"];
        pod["imagePullSecrets"] = json!(image_pull_secrets);
        pod["priorityClassName"] = json!(priority_class_name);
        let evacuates = pod["containers"][1]["lifecycle"].is_object();
        pod["terminationGracePeriodSeconds"] =
            json!(termination_grace_period_seconds.or(evacuates.then_some(GRACE_TO_EVACUATE)));
        if let Some(account) = service_account_name {
            // The API server fills in each field from the other, so we must own both to be able to remove them.
            (pod["serviceAccountName"], pod["serviceAccount"]) = (json!(account), json!(account));
            pod["automountServiceAccountToken"].take();
        }
        for FreeForm(mut variable) in env.iter().flatten().cloned() {
            self.refer_to_copies(&mut variable, template);
            push(&mut pod["containers"][0]["env"], variable);
        }
        sidecars.iter().flatten().for_each(|sidecar| push(&mut pod["containers"], sidecar.0.clone()));
    }

    /// Builds the trial pod's template: the broker's own, but cut off from the clients, the data and the cluster.
    pub(super) fn trial_template(&self, template: &Template) -> Value {
        let mut whole = self.pod_template(template);
        whole["metadata"]["labels"][BROKER_LABEL].take();
        whole["metadata"]["labels"][TRIAL_LABEL] = json!(self.header.id.name);
        let pod = &mut whole["spec"];
        // Nothing ever sets this condition, so no Service sends it a client.
        pod["readinessGates"] = json!([{"conditionType": "brokerkeeper.dev/never"}]);
        pod["terminationGracePeriodSeconds"] = json!(1);
        // These constraints would keep the trial pod off the nodes of the pods that the revision is to replace.
        pod["topologySpreadConstraints"].take();
        pod["affinity"].get_mut("podAntiAffinity").map(Value::take);
        pod["containers"][1]["command"][2] = json!(format!("{VOUCH} trial"));
        if let Some(command) = &self.bundle.trial_command {
            pod["containers"][0]["args"] = self.under_agent(command);
        }
        for container in pod["containers"].as_array_mut().into_iter().flatten().take(2) {
            container["lifecycle"].take();
        }
        if let Some(variables) =
            pod["containers"][0]["env"].as_array_mut().filter(|_| self.broker.engine == Engine::Emqx)
        {
            variables.retain(|variable| !variable["name"].as_str().is_some_and(|name| name.starts_with("EMQX_")));
            variables.push(json!({"name": "EMQX_NODE_NAME", "value": "emqx@127.0.0.1"}));
        }
        let render = &mut pod["initContainers"][0];
        render["command"][2] = json!(format!("{PREPARE} trial"));
        // A bridge may be defined in an included directory, so the agent needs those mounts to hold it back.
        let is_included = |mount: &&FreeForm| {
            self.broker.engine == Engine::Mosquitto
                && mount.0["mountPath"].as_str().is_some_and(|path| self.broker.may_configure(path))
        };
        for mount in self.spec.volume_mounts.iter().flatten().filter(is_included) {
            push(&mut render["volumeMounts"], mount.0.clone());
        }
        self.keep_from_data(pod);
        whole
    }

    fn keep_from_data(&self, pod: &mut Value) {
        const HOLD_NO_DATA: [&str; 7] = ["configMap", "secret", "projected", "downwardAPI", "emptyDir", "image", "csi"];
        let mounts = pod["containers"].as_array().into_iter().flatten().map(|container| &container["volumeMounts"]);
        let writable = mounts.filter_map(Value::as_array).flatten().filter(|mount| mount["readOnly"] != true);
        let written: Vec<Value> = writable.map(|mount| mount["name"].clone()).collect();
        for volume in pod["volumes"].as_array_mut().into_iter().flatten() {
            if written.contains(&volume["name"]) && HOLD_NO_DATA.iter().all(|kind| volume[kind].is_null()) {
                *volume = json!({"name": volume["name"], "emptyDir": {}});
            }
        }
        if self.spec.storage.is_some() {
            push(&mut pod["volumes"], json!({"name": "data", "emptyDir": {}}));
        }
    }

    fn extend_to_second_layout(&self, pod: &mut Value, template: &Template) {
        for volume in pod["volumes"].as_array_mut().into_iter().flatten() {
            self.mount_copies(volume, template);
        }
        pod["initContainers"][0]["command"][2] = json!(PREPARE);
        let broker = &mut pod["containers"][0];
        let ports = self.broker.listeners.keys().map(|port| json!({"name": port_name(*port), "containerPort": port}));
        broker["ports"] = ports.collect();
        for (name, port) in self.broker.monitoring_ports() {
            push(&mut broker["ports"], json!({"name": name, "containerPort": port}));
        }
        // Only this probe's first success matters. The agent, not a slow probe, decides when a busy broker has failed.
        broker["readinessProbe"] = checked_since_start(CONFIG_DIRECTORY, 60);
        // The agent requests a restart by creating this file, so an agent that is down never takes the broker with it.
        let take_request = format!("! rm {CONFIG_DIRECTORY}/.restart 2>/dev/null");
        broker["livenessProbe"] =
            json!({"exec": {"command": ["sh", "-c", take_request]}, "timeoutSeconds": 120, "failureThreshold": 1});
        pod["containers"][1]["readinessProbe"] = checked_since_start("/rendered/config", 2);

        push(&mut pod["volumes"], json!({"name": STATE, "emptyDir": {}}));
        push(&mut pod["containers"][1]["volumeMounts"], json!({"name": STATE, "mountPath": "/state"}));
        if self.broker.engine == Engine::Emqx {
            let items = json!([{"key": MEMBERS_KEY, "path": "members.json"}]);
            let secret = json!({"secretName": self.generated_name(), "items": items, "optional": true});
            push(&mut pod["volumes"], json!({"name": CLUSTER, "secret": secret}));
            let mount = json!({"name": CLUSTER, "mountPath": "/cluster"});
            push(&mut pod["containers"][1]["volumeMounts"], mount.clone());
            push(&mut pod["initContainers"][0]["volumeMounts"], mount);
            push(&mut pod["initContainers"][0]["volumeMounts"], json!({"name": "data", "mountPath": "/data"}));
        }
    }

    /// Returns a broker's command, behind the script through which the agent reloads it.
    fn under_agent(&self, command: &[String]) -> Value {
        let wrapper = ["sh".to_owned(), format!("{CONFIG_DIRECTORY}/.start")];
        wrapper.iter().filter(|_| self.broker.reloads).chain(command).cloned().collect()
    }

    fn extend_to_third_layout(&self, pod: &mut Value, template: &Template) {
        // A namespace with a quota on limits admits no container that lacks them.
        let usual = json!({"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"cpu": "1", "memory": "256Mi"}});
        let resources = self.spec.agent_resources.as_ref().map_or(usual, |declared| declared.0.clone());
        pod["initContainers"][0]["resources"] = resources.clone();
        pod["containers"][1]["resources"] = resources;
        pod["containers"][0]["args"] = self.under_agent(&self.bundle.command);
        if self.broker.reloads {
            let (main, spares) = credentials::names(&self.revision_name(&template.revision));
            let spares = spares.map(|name| json!({"secret": {"name": name, "optional": true}}));
            let sources: Value = [json!({"secret": {"name": main}})].into_iter().chain(spares).collect();
            push(&mut pod["volumes"], json!({"name": CREDENTIALS, "projected": {"sources": sources}}));
            let mount = json!({"name": CREDENTIALS, "mountPath": "/credentials"});
            push(&mut pod["initContainers"][0]["volumeMounts"], mount.clone());
            push(&mut pod["containers"][1]["volumeMounts"], mount);
        }
        if self.broker.engine == Engine::Mosquitto {
            push(
                &mut pod["containers"][1]["volumeMounts"],
                json!({"name": "data", "mountPath": "/data", "readOnly": true}),
            );
        }
        if can_evacuate(&self.broker) {
            let before_stop = |script: String| json!({"preStop": {"exec": {"command": ["sh", "-c", script]}}});
            let [restart, hung, evacuated] =
                [".restart", ".hung", ".evacuated"].map(|name| format!("{CONFIG_DIRECTORY}/{name}"));
            // The kubelet runs the hook before it restarts a hung broker too, and nobody evacuates that one.
            pod["containers"][0]["livenessProbe"]["exec"]["command"][2] =
                json!(format!("! mv {restart} {hung} 2>/dev/null"));
            pod["containers"][0]["lifecycle"] =
                before_stop(format!("rm {hung} 2>/dev/null || until [ -e {evacuated} ]; do sleep 1; done"));
            pod["containers"][1]["lifecycle"] =
                before_stop("exec python3 /revision/agent.py /rendered evacuate".to_owned());
        }
    }

    /// Returns the fully qualified DNS name of one of the broker's Services.
    pub(super) fn host_name(&self, service: &str) -> String {
        let domain = self.spec.cluster_domain.as_deref().unwrap_or("cluster.local");
        format!("{service}.{}.svc.{domain}", self.header.id.namespace)
    }

    fn first_layout(&self, revision: &str) -> Value {
        let spec = &self.spec;
        let with = |own: Vec<Value>, theirs: &Option<Vec<FreeForm>>| {
            own.into_iter().chain(theirs.iter().flatten().map(|item| item.0.clone())).collect::<Value>()
        };
        let restricted = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
        let agent = |name: &str, script: &str| {
            json!({
                "name": name,
                "image": spec.agent_image.as_deref().unwrap_or(AGENT_IMAGE),
                "command": ["sh", "-c", script],
                "securityContext": restricted,
                "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}},
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "volumeMounts": [{"name": "revision", "mountPath": "/revision"}, {"name": "rendered", "mountPath": "/rendered"}],
            })
        };
        let mut check = agent(AGENT_CONTAINER, VOUCH);
        check["readinessProbe"] = json!({"exec": {"command": ["test", "-e", "/rendered/checked"]}, "periodSeconds": 5});

        let mut mounts = vec![
            json!({"name": "rendered", "subPath": "config", "mountPath": CONFIG_DIRECTORY}),
            json!({"name": "data", "mountPath": self.bundle.data_directory}),
        ];
        mounts.extend(
            self.bundle.placed_files.iter().map(
                |(file, path)| json!({"name": "rendered", "subPath": format!("config/{file}"), "mountPath": path}),
            ),
        );
        let mut own_volumes = vec![
            json!({"name": "revision", "secret": {"secretName": self.revision_name(revision)}}),
            json!({"name": "rendered", "emptyDir": {"medium": "Memory"}}),
        ];
        own_volumes.extend(spec.storage.is_none().then(|| json!({"name": "data", "emptyDir": {}})));
        let broker = json!({
            "name": "broker",
            "image": self.bundle.image,
            "args": self.bundle.command,
            "env": self.environment(),
            "resources": spec.resources,
            "securityContext": restricted,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "readinessProbe": {"tcpSocket": {"port": self.broker.listeners.keys().next()}},
            "volumeMounts": with(mounts, &spec.volume_mounts),
        });
        let uid = self.bundle.uid;
        json!({
            "automountServiceAccountToken": false,
            // Kubernetes would set EMQX_* variables for a Service of that name, and EMQX would read them as settings.
            "enableServiceLinks": false,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": uid,
                "runAsGroup": uid,
                "fsGroup": uid,
                "seccompProfile": {"type": "RuntimeDefault"},
                "sysctls": [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}],
            },
            "initContainers": [agent("render", UNPACK)],
            "containers": [broker, check],
            "volumes": with(own_volumes, &spec.volumes),
            "nodeSelector": spec.node_selector,
            "tolerations": spec.tolerations,
            "affinity": spec.affinity,
            "topologySpreadConstraints": spec.topology_spread_constraints,
        })
    }

    fn environment(&self) -> Option<Value> {
        let domain = self.host_name(&self.headless_name());
        (self.broker.engine == Engine::Emqx).then(|| {
            json!([
                {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
                {"name": "EMQX_NODE_NAME", "value": format!("emqx@$(POD_NAME).{domain}")},
                {"name": "EMQX_CLUSTER__DISCOVERY_STRATEGY", "value": "dns"},
                {"name": "EMQX_CLUSTER__DNS__RECORD_TYPE", "value": "srv"},
                {"name": "EMQX_CLUSTER__DNS__NAME", "value": domain},
            ])
        })
    }
}

pub const MEMBERS_KEY: &str = "_members";

pub fn port_name(port: u16) -> String {
    format!("mqtt-{port}")
}
