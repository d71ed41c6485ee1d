//! `MqttBroker` as a StatefulSet.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Kubernetes;
use crate::every_field::{leaves, spec_schema};
use crate::harness::*;

pub fn on_kubernetes(name: &str) -> Manifest {
    telemetry().called(name).with("ec2", Value::Null).with("tags", Value::Null).with("kubernetes.storage", "1Gi")
}

pub fn secret_text(kubernetes: &Kubernetes, name: &str, key: &str) -> String {
    String::from_utf8(
        BASE64_STANDARD.decode(kubernetes.get(&format!("secret/{name}"))["data"][key].as_str().unwrap()).unwrap(),
    )
    .unwrap()
}

fn pods(kubernetes: &Kubernetes) -> Vec<Value> {
    kubernetes.get("pods -l brokerkeeper.dev/broker")["items"].as_array().cloned().unwrap_or_default()
}

/// Passes each trial, makes the new pods that `can_start` ready, and gives the number of ready pods.
pub fn kubelet(kubernetes: &Kubernetes, can_start: impl Fn(&Value) -> bool) -> usize {
    let conditions = ["Ready", "ContainersReady"].map(|name| json!({"type": name, "status": "True"}));
    let ready = json!({"status": {"phase": "Running", "conditions": conditions}});
    let start = |pod: &Value| {
        kubernetes
            .tool(
                "kubectl",
                &format!(
                    "patch pod {} --subresource status --type merge -p {ready}",
                    pod["metadata"]["name"].as_str().unwrap()
                ),
                "",
            )
            .finish()
            .code
            == Some(0)
    };
    let runs = |pod: &&Value| pod["status"]["phase"] == "Running" || ((is_trial(pod) || can_start(pod)) && start(pod));
    let all = kubernetes.get("pods")["items"].take();
    all.as_array().into_iter().flatten().filter(runs).filter(|pod| !is_trial(pod)).count()
}

fn is_trial(pod: &Value) -> bool {
    pod["metadata"]["labels"]["brokerkeeper.dev/trial-of"].is_string()
}

/// Waits for what follows a trial that passes.
fn after_the_trial(kubernetes: &Kubernetes, what: &str, holds: impl Fn() -> bool) {
    kubernetes.wait_for(what, || {
        kubelet(kubernetes, |_| false);
        holds()
    });
}

pub fn roll_out(kubernetes: &Kubernetes, name: &str) {
    kubernetes.wait_for("the rollout", || {
        kubelet(kubernetes, |_| true);
        let broker = kubernetes.get(&format!("mqttbroker/{name}"));
        broker["status"]["observedGeneration"] == broker["metadata"]["generation"]
            && broker["status"]["conditions"][0]["status"] == "True"
    });
}

fn revisions(kubernetes: &Kubernetes) -> Vec<String> {
    kubernetes
        .kubectl("get secrets -l brokerkeeper.dev/revision -o jsonpath={.items[*].metadata.name}")
        .split_whitespace()
        // Not the copies of what is mounted.
        .filter(|name| name.matches('-').count() == 1)
        .map(str::to_owned)
        .collect()
}

fn revision_of(pod_spec: &Value) -> &str {
    pod_spec["volumes"].as_array().unwrap().iter().find(|volume| volume["name"] == "revision").unwrap()["secret"]["secretName"].as_str().unwrap()
}

#[test]
#[ignore = "needs Kubernetes: run integration/run"]
fn config_and_mounts_change_together_and_an_old_revision_stays_while_a_pod_uses_it() {
    let kubernetes = Kubernetes::start();
    let _operator = kubernetes.operator("");
    let mounted_at = |path: &str| {
        (on_kubernetes("edge").on_emqx_5_8().with("kubernetes.replicas", 3).with("emqx.licenseKey", "LICENCE"))
            .with("extraConfig", format!("listeners.ssl.default.ssl_options.cacertfile = \"{path}/ca.pem\""))
            .with("kubernetes.volumes", json!([{"name": "ca", "configMap": {"name": "ca"}}]))
            .with("kubernetes.volumeMounts", json!([{"name": "ca", "mountPath": path}]))
    };
    kubernetes.kubectl("create configmap ca");
    kubernetes.apply(&mounted_at("/old"));
    roll_out(&kubernetes, "edge");
    let old = revisions(&kubernetes).remove(0);
    assert_eq!(kubernetes.get(&format!("secret/{old}"))["immutable"], true);

    kubernetes.apply(&mounted_at("/new"));
    after_the_trial(&kubernetes, "a new pod", || pods(&kubernetes).iter().any(|pod| revision_of(&pod["spec"]) != old));
    kubernetes.wait_for_message("mqttbroker/edge", "to be ready (0 of 3)");
    assert_eq!(revisions(&kubernetes).len(), 2);
    // The StatefulSet keeps each template that it has ever had.
    let history = kubernetes.get("controllerrevisions -l brokerkeeper.dev/broker")["items"].take();
    assert_eq!(history.as_array().unwrap().len(), 2);
    for template in history.as_array().unwrap().iter().map(|revision| &revision["data"]["spec"]["template"]["spec"]) {
        let mount = template["containers"][0]["volumeMounts"].as_array().unwrap().last().unwrap()["mountPath"]
            .as_str()
            .unwrap();
        assert!(secret_text(&kubernetes, revision_of(template), "launch.json").contains(&format!("{mount}/ca.pem")));
    }
    roll_out(&kubernetes, "edge");
    assert!(revisions(&kubernetes).len() == 1 && revisions(&kubernetes)[0] != old);
    assert!(!kubernetes.kubectl("get mqttbroker,events,statefulset -o jsonpath={.items[*].status}{.items[*].message}{.items[*].spec.template}").contains("LICENCE"));
}

#[test]
#[ignore = "needs Kubernetes: run integration/run"]
fn a_stuck_rollout_recovers_and_only_peoples_edits_are_undone() {
    let kubernetes = Kubernetes::start();
    let _operator = kubernetes.operator("");
    let manifest = on_kubernetes("edge")
        .with("kubernetes.replicas", 1)
        .plus("users", json!({"name": "app", "passwordFrom": {"secretKeyRef": {"name": "app", "key": "password"}}}));
    kubernetes.kubectl("create secret generic app --namespace other --from-literal password=theirs");
    kubernetes.apply(&manifest);
    kubernetes.wait_for_message("mqttbroker/edge", "not in this namespace");
    kubernetes.kubectl("create secret generic app --from-literal password=first");
    roll_out(&kubernetes, "edge");

    kubernetes.apply(&manifest.clone().with("version", "2.0.99"));
    after_the_trial(&kubernetes, "the bad pod", || {
        pods(&kubernetes).iter().any(|pod| pod["spec"]["containers"][0]["image"] == "eclipse-mosquitto:2.0.99")
    });
    kubernetes.apply(&manifest.with("version", "2.0.21"));
    kubernetes.wait_for("the mended pod", || {
        kubelet(&kubernetes, |pod| pod["spec"]["containers"][0]["image"] == "eclipse-mosquitto:2.0.21") == 1
    });
    roll_out(&kubernetes, "edge");

    kubernetes.kubectl(r#"patch service edge -p {"spec":{"selector":{"brokerkeeper.dev/broker":"wrong"}}}"#);
    kubernetes.wait_for("the repair", || {
        kubernetes.get("service/edge")["spec"]["selector"]["brokerkeeper.dev/broker"] == "edge"
    });
    kubernetes.kubectl(r#"patch statefulset edge --field-manager autoscaler -p {"spec":{"replicas":2}}"#);
    kubernetes.wait_for("the second pod", || kubelet(&kubernetes, |_| true) == 2);
    roll_out(&kubernetes, "edge");
    assert_eq!(kubernetes.get("statefulset/edge")["spec"]["replicas"], 2);

    kubernetes.kubectl("delete mqttbroker edge --timeout=120s");
    assert_eq!(
        kubernetes.kubectl("get statefulset,pdb,secret,pvc -o name"),
        "secret/app\nsecret/edge-generated\npersistentvolumeclaim/data-edge-0\npersistentvolumeclaim/data-edge-1\n"
    );
}

#[test]
#[ignore = "needs Kubernetes: run integration/run"]
fn each_field_reaches_the_objects_or_is_refused_by_name() {
    let kubernetes = Kubernetes::start();
    let _operator = kubernetes.operator("");
    let base =
        on_kubernetes("edge").on_emqx_5_8().with("kubernetes.volumes", json!([{"name": "extra", "emptyDir": {}}]));
    kubernetes.apply(&base);
    kubernetes.kubectl("create serviceaccount changed");
    kubernetes.kubectl("create priorityclass changed --value 1");
    kubernetes.wait_for_message("mqttbroker/edge", "to be ready");
    for (path, _) in leaves(&spec_schema(&kubernetes.aws, "MqttBroker")["properties"]["kubernetes"], "kubernetes.") {
        let (value, sign) = match path.trim_start_matches("kubernetes.") {
            "replicas" => (json!(7), "\"replicas\":7"),
            "storage" => (json!("500Mi"), "spec.kubernetes.storage: Kubernetes does not let"),
            "storageClassName" => (json!("fast"), "spec.kubernetes.storageClassName: Kubernetes does not let"),
            "serviceType" => (json!("NodePort"), "NodePort"),
            "serviceTemplate.annotations" | "podTemplate.labels" | "podTemplate.annotations" => {
                (json!({"a": "changed"}), "changed")
            }
            "serviceTemplate.loadBalancerClass" => (json!("example.com/changed"), "changed"),
            "serviceTemplate.loadBalancerSourceRanges" => (json!(["192.0.2.0/24"]), "192.0.2.0"),
            "serviceTemplate.externalTrafficPolicy" => (json!("Local"), "Local"),
            "podTemplate.imagePullSecrets" | "podTemplate.env" => (json!([{"name": "changed"}]), "changed"),
            "podTemplate.serviceAccountName" | "podTemplate.priorityClassName" => (json!("changed"), "changed"),
            "podTemplate.terminationGracePeriodSeconds" => (json!(777), ":777"),
            "podTemplate.sidecars" => {
                let restricted = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
                (json!([{"name": "changed", "image": "a:1", "securityContext": restricted}]), "changed")
            }
            "clusterDomain" => (json!("changed.example"), "changed"),
            "agentImage" => (json!("changed:1"), "changed"),
            "resources" => (json!({"limits": {"cpu": 3}}), "\"cpu\":\"3\""),
            "agentResources" => (json!({"limits": {"cpu": 7}}), "\"cpu\":\"7\""),
            "nodeSelector" => (json!({"pool": "changed"}), "changed"),
            "tolerations" => (json!([{"key": "changed", "operator": "Exists"}]), "changed"),
            "affinity" => (
                json!({
                    "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "changed"}]},
                }),
                "changed",
            ),
            "topologySpreadConstraints" => {
                (json!([{"maxSkew": 1, "topologyKey": "changed", "whenUnsatisfiable": "DoNotSchedule"}]), "changed")
            }
            "volumes" => (json!([{"name": "changed", "emptyDir": {}}]), "changed"),
            "volumeMounts" => (json!([{"name": "extra", "mountPath": "/changed"}]), "changed"),
            _ => panic!("this test has no second value for the new field {path}"),
        };
        let shown = || {
            kubernetes.kubectl(
                "get statefulset/edge service/edge -o jsonpath={.items[*].spec}{.items[*].metadata.annotations}",
            ) + &kubernetes.get("mqttbroker/edge")["status"]["conditions"].to_string()
        };
        let service_type = path
            .contains(".loadBalancer")
            .then_some("LoadBalancer")
            .or(path.contains(".external").then_some("NodePort"));
        kubernetes.apply(&base.clone().with("kubernetes.serviceType", service_type).with(&path, value));
        after_the_trial(&kubernetes, &path, || shown().contains(sign));
        kubernetes.apply(&base);
        after_the_trial(&kubernetes, &format!("the way back from {path}"), || !shown().contains(sign));
    }
}

#[test]
#[ignore = "needs Kubernetes: run integration/run"]
fn a_new_port_a_new_type_and_fewer_pods_wait_for_one_approval_and_more_pods_do_not() {
    let kubernetes = Kubernetes::start();
    let _operator = kubernetes.operator("");
    let base = (on_kubernetes("edge").on_emqx_5_8().with("kubernetes.replicas", 2))
        .with("kubernetes.nodeSelector", json!({"pool": "a"}))
        .asking("required");
    kubernetes.apply(&base);
    roll_out(&kubernetes, "edge");
    let shape = || {
        let (service, set) =
            (kubernetes.get("service/edge")["spec"].take(), kubernetes.get("statefulset/edge")["spec"].take());
        json!([service["ports"][0]["port"], service["type"], set["replicas"], set["template"]["spec"]["nodeSelector"]])
    };

    let unpinned = base.with("kubernetes.nodeSelector", Value::Null);
    kubernetes.apply(&unpinned.clone().with("kubernetes.replicas", 3));
    kubernetes.wait_for("the third pod", || kubelet(&kubernetes, |_| true) == 3);
    kubernetes.wait_for_message("mqttbroker/edge", "Waiting for approval");
    assert_eq!(shape(), json!([1883, "ClusterIP", 3, {"pool": "a"}]));

    let edit = unpinned
        .with("listeners", json!([{"port": 1884}]))
        .with("kubernetes.serviceType", "NodePort")
        .with("kubernetes.replicas", 1);
    kubernetes.apply(&edit);
    kubernetes.wait_for_message("mqttbroker/edge", "Apply the Service edge");
    let message = kubernetes.wait_for_message("mqttbroker/edge", "approved-plan=");
    assert_eq!(shape(), json!([1883, "ClusterIP", 3, {"pool": "a"}]));
    kubernetes
        .apply(&edit.annotated(APPROVED, message.split_once("approved-plan=").unwrap().1.split('.').next().unwrap()));
    roll_out(&kubernetes, "edge");
    assert_eq!(shape(), json!([1884, "NodePort", 1, null]));
}

#[test]
#[ignore = "needs Kubernetes: run integration/run"]
fn errors_of_the_api_server_are_outlasted_though_aws_was_never_called() {
    let mut kubernetes = Kubernetes::start();
    let mut command =
        kubernetes.aws.command("operator --poll-interval 100ms --idle-interval 100ms --lease-duration 5m");
    let operator = Daemon::start_until(command.env("KUBECONFIG", "operator"), "leading");
    kubernetes.apply(&on_kubernetes("edge"));
    roll_out(&kubernetes, "edge");
    kubernetes.stop_api_server();
    operator.wait_for_states(&["waiting"]);
    kubernetes.start_api_server();
    operator.wait_for_states(&["in-sync"]);
    assert_eq!((operator.logged("cannot converge"), kubernetes.aws.simulator.calls().len()), (vec![], 0));
}

#[test]
#[ignore = "needs Kubernetes: run integration/run"]
fn a_denial_is_a_failure_only_from_an_api_server_that_is_ready() {
    let kubernetes = Kubernetes::with_chart("--set workloads=false");
    let operator = kubernetes.operator("");
    kubernetes.apply(&on_kubernetes("edge"));
    operator.wait_for_states(&["failed"]);
    // As in its first moments, when it knows no role and so denies the question too.
    kubernetes.kubectl("delete clusterrolebinding system:discovery system:public-info-viewer");
    operator.wait_for_states(&["waiting"]);
}

#[test]
#[ignore = "needs Kubernetes: run integration/run"]
fn both_ports_stay_until_the_rollout_ends_and_a_load_balancer_needs_an_address() {
    let kubernetes = Kubernetes::start();
    let _operator = kubernetes.operator("");
    let base = on_kubernetes("edge").on_emqx_5_8().with("kubernetes.replicas", 2);
    let targets = || kubernetes.kubectl("get service edge -o jsonpath={.spec.ports[*].targetPort}");
    kubernetes.apply(&base);
    roll_out(&kubernetes, "edge");
    let moved = base.with("listeners", json!([{"port": 1884}]));
    kubernetes.apply(&moved);
    kubernetes.wait_for_message("mqttbroker/edge", "the trial pod of revision");
    assert_eq!(targets(), "mqtt-1883");
    after_the_trial(&kubernetes, "both ports", || targets() == "mqtt-1883 mqtt-1884");
    roll_out(&kubernetes, "edge");
    assert_eq!(targets(), "mqtt-1884");

    kubernetes.apply(&moved.with("kubernetes.serviceType", "LoadBalancer"));
    kubernetes.wait_for_message("mqttbroker/edge", "the load balancer to get an address");
    kubernetes.set_status("service edge", json!({"loadBalancer": {"ingress": [{"hostname": "lb.example.com"}]}}));
    roll_out(&kubernetes, "edge");
    assert_eq!(kubernetes.get("mqttbroker/edge")["status"]["endpoints"]["loadBalancer"], "tcp://lb.example.com:1884");
}

#[test]
#[ignore = "needs Kubernetes: run integration/run"]
fn another_managers_image_is_undone_and_what_admission_rewrites_is_only_named() {
    let kubernetes = Kubernetes::start();
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["statefulsets"]});
    let rewrite =
        r#"[JSONPatch{op: "replace", path: "/spec/template/spec/containers/1/image", value: "mirror/python:3"}]"#;
    let mutation = json!({"patchType": "JSONPatch", "jsonPatch": {"expression": rewrite}});
    let policy =
        json!({"matchConstraints": {"resourceRules": [rule]}, "reinvocationPolicy": "Never", "mutations": [mutation]});
    for (kind, spec) in [("Policy", policy), ("PolicyBinding", json!({"policyName": "mirror"}))] {
        let (version, kind) = ("admissionregistration.k8s.io/v1beta1", format!("MutatingAdmission{kind}"));
        kubernetes.apply(
            &json!({"apiVersion": version, "kind": kind, "metadata": {"name": "mirror"}, "spec": spec}).to_string()[..],
        );
    }
    let images = || kubernetes.kubectl("get statefulset edge -o jsonpath={.spec.template.spec.containers[*].image}");
    let _operator = kubernetes.operator("");
    kubernetes.apply(&on_kubernetes("edge"));
    roll_out(&kubernetes, "edge");
    kubernetes.wait_for("the policy", || {
        kubernetes.kubectl("annotate statefulset edge touched=yes --overwrite");
        kubernetes.kubectl("annotate statefulset edge touched-");
        images().ends_with("mirror/python:3")
    });

    kubernetes.kubectl("set image statefulset/edge broker=other:1 --field-manager dashboard");
    kubernetes.wait_for("the repair", || images() == "eclipse-mosquitto:2.0.20 mirror/python:3");
    roll_out(&kubernetes, "edge");
    let notice = "An admission webhook or policy has changed spec.template.spec.containers[check].image";
    kubernetes
        .wait_for("the notice", || kubernetes.get("mqttbroker/edge")["status"]["notices"].to_string().contains(notice));
    let before = kubernetes.writes();
    kubernetes.kubectl("annotate mqttbroker edge example.com/note=1");
    roll_out(&kubernetes, "edge");
    assert!(kubernetes.writes()[before.len()..].iter().all(|write| write.contains("/status")));
}

#[test]
#[ignore = "needs Kubernetes: run integration/run"]
fn objects_are_owned_but_not_the_data_and_not_once_they_are_to_be_retained() {
    let kubernetes = Kubernetes::start();
    let operator = kubernetes.operator("");
    kubernetes.apply(&on_kubernetes("edge"));
    roll_out(&kubernetes, "edge");
    let owned = || {
        let objects =
            kubernetes.get("statefulsets,services,pdb,secrets,pvc -l brokerkeeper.dev/broker")["items"].take();
        let is_owned = |object: &Value| object["metadata"]["ownerReferences"][0]["kind"] == "MqttBroker";
        let (owned, others): (Vec<_>, Vec<_>) = objects.as_array().unwrap().iter().partition(|object| is_owned(object));
        (owned.len(), others.iter().map(|object| object["metadata"]["name"].clone()).collect::<Value>())
    };
    assert_eq!(owned(), (6, json!(["edge-generated", "data-edge-0"])));

    // The operator first hears of the policy when the broker is being deleted.
    drop(operator);
    kubernetes.kubectl("annotate mqttbroker edge services.k8s.aws/read-only=true");
    kubernetes.kubectl("delete mqttbroker edge --wait=false");
    let _operator = kubernetes.operator("");
    kubernetes.wait_for_message("mqttbroker/edge", "Kubernetes would delete them with it");
    kubernetes.kubectl("annotate mqttbroker edge services.k8s.aws/deletion-policy=retain services.k8s.aws/read-only-");
    kubernetes.kubectl("wait --for delete mqttbroker/edge --timeout 120s");
    let (owned, others) = owned();
    assert_eq!((owned, others.as_array().unwrap().len()), (0, 8));
}

#[test]
#[ignore = "needs Kubernetes: run integration/run"]
fn the_examples_converge_are_scaled_by_kubectl_and_read_by_argo_cds_check() {
    let kubernetes = Kubernetes::start();
    let _operator = kubernetes.operator("");
    let examples = [
        include_str!("../../../manifests/examples/mqtt/emqx-eks.yaml"),
        include_str!("../../../manifests/examples/mqtt/emqx-tls.yaml"),
        include_str!("../../../manifests/examples/mqtt/emqx-metrics.yaml").split("---").next().unwrap(),
    ];
    examples.into_iter().for_each(|example| kubernetes.apply(example));
    kubernetes.wait_for_message("mqttbroker/emqx-metrics", "not in this namespace");
    assert_eq!(health(&kubernetes, "emqx-metrics"), "Degraded");
    kubernetes.kubectl("create secret generic emqx --from-literal license=a --from-literal dashboard=password1");
    kubernetes.kubectl("create secret generic broker-tls --from-literal tls.crt=a --from-literal tls.key=b");
    kubernetes.wait_for_message("mqttbroker/emqx-metrics", "to be ready");
    assert_eq!(health(&kubernetes, "emqx-metrics"), "Progressing");
    for name in ["emqx-eks", "emqx-tls"] {
        kubernetes.kubectl(&format!("wait --for create service/{name}"));
        kubernetes.set_status(&format!("service {name}"), json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}));
        roll_out(&kubernetes, name);
    }
    let ports =
        |service: &str| kubernetes.kubectl(&format!("get service {service} -o jsonpath={{.spec.ports[*].port}}"));
    assert_eq!([ports("emqx-eks"), ports("emqx-eks-headless")], ["1883", "1883 18083"]);

    let scheme = "service.beta.kubernetes.io/aws-load-balancer-scheme";
    kubernetes.kubectl(&format!("annotate service emqx-eks {scheme}-"));
    kubernetes.wait_for("the annotation", || {
        kubernetes.get("service/emqx-eks")["metadata"]["annotations"][scheme] == "internet-facing"
    });

    kubernetes.kubectl("scale mqttbroker emqx-metrics --replicas 3");
    roll_out(&kubernetes, "emqx-metrics");
    let scale = kubernetes.get("mqttbroker/emqx-metrics --subresource scale")["status"].take();
    assert_eq!(scale, json!({"replicas": 3, "selector": "brokerkeeper.dev/broker=emqx-metrics"}));
    assert_eq!(health(&kubernetes, "emqx-metrics"), "Healthy");
}

/// What the shipped script makes of it, in real Lua.
fn health(kubernetes: &Kubernetes, name: &str) -> String {
    fn in_lua(value: &Value) -> String {
        let fields: Vec<String> = match value {
            Value::Object(fields) => {
                fields.iter().map(|(key, field)| format!("[{key:?}] = {}", in_lua(field))).collect()
            }
            Value::Array(items) => items.iter().map(in_lua).collect(),
            other => return other.to_string(),
        };
        format!("{{{}}}", fields.join(", "))
    }
    let patch: Value = serde_saphyr::from_str(include_str!("../../../manifests/argocd/health.yaml")).unwrap();
    let checks: Value = serde_saphyr::from_str(patch["data"]["resource.customizations"].as_str().unwrap()).unwrap();
    let (check, object) = (&checks["brokerkeeper.dev/*"]["health.lua"], kubernetes.get(&format!("mqttbroker/{name}")));
    let script =
        format!("obj = {}\nio.write((function()\n{}\nend)().status)", in_lua(&object), check.as_str().unwrap());
    kubernetes.tool("lua", "-", &script).finish().succeeds().stdout
}
