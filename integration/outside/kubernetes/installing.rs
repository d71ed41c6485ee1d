//! The chart, the kustomize base and the CRDs.

use super::Kubernetes;
use super::control_plane::CHART;
use crate::harness::*;

#[test]
#[ignore = "needs Kubernetes: run integration/run"]
fn the_chart_and_the_base_install_the_same_restricted_operator() {
    let kubernetes = Kubernetes::start();
    let template = |flags: &str| {
        kubernetes
            .tool("helm", &format!("template brokerkeeper {CHART} --namespace brokerkeeper {flags}"), "")
            .finish()
            .succeeds()
    };
    assert!(
        template("").stdout == include_str!("../../../manifests/kubernetes/operator.yaml"),
        "make operator.yaml again, as kustomization.yaml says"
    );
    template("--set serviceMonitor.enabled=true,serviceAccount.roleArn=arn:role,workloads=false")
        .says("kind: ServiceMonitor")
        .says("eks.amazonaws.com/role-arn")
        .never_says("statefulsets");
    let usual = "podLabels.team=a,podAnnotations.note=b,imagePullSecrets[0].name=pull,env[0].name=PROXY,notifySecret=hook,\
        priorityClassName=high,nodeSelector.pool=c,tolerations[0].operator=Exists,serviceAccount.annotations.d=e,\
        sidecars[0].name=side,sidecars[0].image=side:1";
    let filled = template(&format!("--set {usual}"));
    kubernetes
        .tool("kubectl", "apply --server-side --force-conflicts --dry-run=server -f -", &filled.stdout)
        .finish()
        .succeeds();
    for word in ["team", "note", "\"pull", "PROXY", "hook", "high", "pool", "Exists", "\"d\"", "side:1"] {
        assert!(filled.stdout.contains(word), "{word}");
    }
    for typo in ["nodeSelecter.pool=a", "serviceAccount.role=a"] {
        let said = kubernetes.tool("helm", &format!("template {CHART} --set {typo}"), "").finish();
        said.exits(1).says("not allowed");
    }
    let base = kubernetes.tool("kustomize", &format!("build {CHART}/../../kubernetes"), "").finish().succeeds().stdout;
    kubernetes
        .tool("kubectl", "apply --server-side --force-conflicts --dry-run=server -f -", &base)
        .finish()
        .succeeds();

    // The namespace enforces the restricted profile.
    let mut pod = kubernetes.get("deployment/brokerkeeper --namespace brokerkeeper")["spec"]["template"].take();
    (pod["apiVersion"], pod["kind"], pod["metadata"]["name"]) = (json!("v1"), json!("Pod"), json!("operator"));
    kubernetes
        .tool("kubectl", "create --namespace brokerkeeper --dry-run=server -f -", &pod.to_string())
        .finish()
        .succeeds();
    let arguments: Vec<String> = serde_json::from_value(pod["spec"]["containers"][0]["args"].take()).unwrap();
    let arguments = arguments.iter().filter(|argument| !argument.starts_with("--listen"));
    Daemon::start_until(kubernetes.aws.program(binary()).args(arguments).env("KUBECONFIG", "operator"), "leading");

    kubernetes
        .tool("kubectl", "apply -f -", &orders().with("enhancedMonitoring", "LOUD").with(VOLUME, 0).text())
        .finish()
        .exits(1)
        .says("Unsupported value: \"LOUD\"")
        .says("volumeSize");
    assert!(kubernetes.kubectl("explain cluster.spec.kafkaVersion").contains("never"));
}
