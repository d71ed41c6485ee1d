//! The layout that ARCHITECTURE.md shows. Cargo forbids a circle of crates, and this forbids the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::Visit;
use syn::{Item, UseTree, Visibility};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A path from the root of a crate, such as `msk::link::Link`.
type Name = Vec<String>;
type Graph = BTreeMap<Name, BTreeSet<Name>>;

/// One source file. Its tests are left out.
#[derive(Default)]
struct Module {
    /// What each `use` and `mod` brings into scope.
    imports: BTreeMap<String, Name>,
    /// The paths that its code and its private imports name.
    paths: Vec<Name>,
}

impl Visit<'_> for Module {
    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &Visibility) {}
}

/// Gives each name that a `use` brings in, with its path.
fn flatten(tree: &UseTree, prefix: &[String]) -> Vec<(String, Name)> {
    let below =
        |part: &syn::Ident| prefix.iter().cloned().chain((part != "self").then(|| part.to_string())).collect::<Name>();
    match tree {
        UseTree::Path(path) => flatten(&path.tree, &below(&path.ident)),
        UseTree::Name(name) => vec![(below(&name.ident).pop().unwrap(), below(&name.ident))],
        UseTree::Rename(rename) => vec![(rename.rename.to_string(), below(&rename.ident))],
        UseTree::Group(group) => group.items.iter().flat_map(|item| flatten(item, prefix)).collect(),
        UseTree::Glob(_) => vec![("*".to_owned(), [prefix, &["*".to_owned()]].concat())],
    }
}

fn read(file: &Path, name: Name, all: &mut BTreeMap<Name, Module>) {
    let mut module = Module::default();
    for item in syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap().items {
        match item {
            Item::Mod(child) if child.ident == "tests" || child.ident == "planning" => {}
            Item::Mod(child) if child.content.is_none() => {
                let (folder, child) = (file.parent().unwrap(), child.ident.to_string());
                let files = [folder.join(format!("{child}.rs")), folder.join(&child).join("mod.rs")];
                let path = [name.clone(), vec![child.clone()]].concat();
                read(files.iter().find(|file| file.exists()).unwrap(), path.clone(), all);
                module.imports.insert(child, [vec!["crate".to_owned()], path].concat());
            }
            Item::Use(import) => {
                let names = flatten(&import.tree, &[]);
                let is_private = matches!(import.vis, Visibility::Inherited);
                module.paths.extend(names.iter().filter(|_| is_private).map(|(_, path)| path.clone()));
                // A module and a function may share a name, and a path then goes through the module.
                names.into_iter().for_each(|(alias, path)| _ = module.imports.entry(alias).or_insert(path));
            }
            item => module.visit_item(&item),
        }
    }
    all.insert(name, module);
}

/// Finds the file that defines an item of the same crate, through any re-exports.
fn definer(all: &BTreeMap<Name, Module>, from: &[String], path: &[String]) -> Option<Name> {
    let (first, rest) = path.split_first()?;
    let child = [from, std::slice::from_ref(first)].concat();
    match (first.as_str(), all[from].imports.get(first)) {
        ("crate", _) => item_in(all, &[], rest),
        ("super", _) => item_in(all, &from[..from.len() - 1], rest),
        _ if all.contains_key(&child) => item_in(all, &child, rest),
        (_, Some(import)) if import[0] != *first => definer(all, from, &[import, rest].concat()),
        _ => None,
    }
}

fn item_in(all: &BTreeMap<Name, Module>, module: &[String], path: &[String]) -> Option<Name> {
    let first = path.first()?;
    let is_elsewhere = first == "super" || all[module].imports.contains_key(first);
    if is_elsewhere { definer(all, module, path) } else { Some(module.to_vec()) }
}

/// Gives the files of a crate, each with the files whose items it names.
fn graph(folder: &Path) -> Graph {
    let mut all = BTreeMap::new();
    read(&folder.join("src/lib.rs"), Vec::new(), &mut all);
    let needs = |name: &Name| all[name].paths.iter().filter_map(|path| definer(&all, name, path)).collect();
    all.keys().map(|name| (name.clone(), needs(name))).collect()
}

fn in_circles(graph: &Graph) -> Vec<String> {
    let reaches_itself = |start: &Name| {
        let (mut seen, mut open) = (BTreeSet::new(), Vec::from_iter(graph[start].iter().filter(|next| *next != start)));
        while let Some(next) = open.pop() {
            open.extend(graph[next].iter().filter(|needed| seen.insert(*needed)));
        }
        seen.contains(start)
    };
    graph.keys().filter(|name| reaches_itself(name)).map(|name| name.join("::")).collect()
}

#[test]
fn no_files_of_the_kinds_import_each_other_in_a_circle() {
    let mut graph = graph(&Path::new(ROOT).join("crates/kinds"));
    assert_eq!(in_circles(&graph), [""; 0]);
    let name = |path: &str| Vec::from_iter(path.split("::").map(str::to_owned));
    graph.get_mut(&name("msk::link")).unwrap().insert(name("msk::topic::plan"));
    assert!(in_circles(&graph).contains(&"msk::topic".to_owned()));
}

/// The registry names every kind, in a macro, which is not read here.
#[test]
fn only_the_parts_of_a_cluster_are_imported_outside_their_own_folders() {
    let graph = graph(&Path::new(ROOT).join("crates/kinds"));
    let folder = |name: &Name| name.get(usize::from(name.len() > 1 && name[0] == "msk")).cloned().unwrap_or_default();
    let importers = |kind: &str| {
        let files = graph.iter().filter(|(_, needs)| needs.iter().any(|needed| folder(needed) == kind));
        let folders: BTreeSet<_> = files.map(|(name, _)| folder(name)).filter(|other| other != kind).collect();
        Vec::from_iter(folders).join(" ")
    };
    for (kind, allowed) in [
        ("mqtt", "connector"),
        ("connector", ""),
        ("replicator", ""),
        ("vpc_connection", ""),
        ("user", "cluster replicator team topic"),
        ("team", "connector topic user"),
        ("configuration", "cluster topic"),
        ("topic", "cluster partitions replicator team user"),
    ] {
        assert_eq!(importers(kind), allowed, "{kind}");
    }
}

#[test]
fn no_top_level_modules_import_each_other_in_a_circle() {
    let crates = std::fs::read_dir(Path::new(ROOT).join("crates")).unwrap().map(|entry| entry.unwrap().path());
    for root in crates.chain([ROOT.into()]) {
        let (mut tops, top) = (Graph::new(), |name: &Name| Vec::from_iter(name.first().cloned()));
        for (name, needs) in graph(&root) {
            tops.entry(top(&name)).or_default().extend(needs.iter().map(top));
        }
        assert_eq!(in_circles(&tops), [""; 0], "in {root:?}");
    }
}

#[test]
fn planners_admission_and_the_engine_need_neither_the_sdk_nor_kube() {
    let lock = std::fs::read_to_string(Path::new(ROOT).join("Cargo.lock")).unwrap();
    let needs = |name: &str| {
        let entry = lock.split("[[package]]").filter(|entry| entry.starts_with(&format!("\nname = \"{name}\"\n")));
        let lines = entry.flat_map(str::lines).filter_map(|line| line.strip_prefix(" \"")?.split([' ', '"']).next());
        lines.map(str::to_owned).collect::<Vec<_>>()
    };
    let reaches_io = |name: &str| {
        let (mut seen, mut open) = (BTreeSet::new(), vec![name.to_owned()]);
        while let Some(next) = open.pop() {
            open.extend(needs(&next).into_iter().filter(|needed| seen.insert(needed.clone())));
        }
        seen.iter().any(|needed| needed.starts_with("aws-smithy") || needed.starts_with("kube"))
    };
    let crates = ["core", "kinds", "engine", "aws", "kube"].map(|name| reaches_io(&format!("brokerkeeper-{name}")));
    assert_eq!(crates, [false, false, false, true, true]);
}
