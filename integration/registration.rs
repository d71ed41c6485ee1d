//! What a kind needs outside the Rust code, where the compiler cannot ask for it.

use brokerkeeper_kinds::KINDS;

/// `outside/kubernetes/installing.rs` checks that this file is what the chart renders.
const OPERATOR: &str = include_str!("../manifests/kubernetes/operator.yaml");

#[test]
fn the_operators_role_has_every_kind() {
    let words = Vec::from_iter(OPERATOR.split([' ', '\n', ',', '[', ']']));
    for kind in KINDS {
        let (plural, (group, _)) = (kind.plural(), kind.group_and_version());
        for name in [format!("{plural}/status"), format!("{plural}.{group}"), plural] {
            assert!(words.contains(&name.as_str()), "the chart's rbac.yaml lacks {name}");
        }
    }
}

#[test]
fn every_kind_has_an_example() {
    let folder = |name| std::fs::read_dir(format!("{}/manifests/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let files = ["examples", "examples/mqtt", "examples/fleet/base"].into_iter().flat_map(folder);
    let examples: String = files.filter_map(|file| std::fs::read_to_string(file.unwrap().path()).ok()).collect();
    for kind in KINDS {
        assert!(examples.contains(&format!("kind: {}\n", kind.name)), "no example has a {}", kind.name);
    }
}

#[test]
fn every_kind_has_a_test_of_each_field() {
    assert_eq!(include_str!("every_field.rs").matches("#[test]\nfn each_field_of_").count(), KINDS.len());
}
