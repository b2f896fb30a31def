//! Each layer of analytics uses only itself and those that it is built on.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// Each layer's name, its modules, and the layers that it is built on.
#[rustfmt::skip]
const LAYERS: [(&str, &[&str], &[&str]); 11] = [
    ("basics", &["calendar", "currency", "decimal", "digits", "error", "id", "measure", "setting", "time"], &[]),
    ("options", &["options", "advice"], &["basics"]),
    ("store", &["store"], &["basics"]),
    ("users", &["identity", "old_ids", "forget", "forgotten"], &["store"]),
    ("write", &["write"], &["users"]),
    ("import", &["import", "alias"], &["write", "options"]),
    ("merge", &["merge"], &["write", "options"]),
    ("report", &["report"], &["store"]),
    ("request", &["request"], &["report", "options"]),
    ("page", &["page"], &["request"]),
    ("track", &["track", "roll_up", "own_layout", "deprecated"], &["write", "report", "options"]),
];

fn may_use(layer: &str, used: &str) -> bool {
    let (_, _, below) = LAYERS.iter().find(|it| it.0 == layer).unwrap();
    layer == used || below.iter().any(|below| may_use(below, used))
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let expand = |path: PathBuf| match path.is_dir() {
        true => files_in(&path),
        false => vec![path],
    };
    paths.flat_map(expand).collect()
}

/// The code of a file without its comments, which may link to anything, and without its tests.
fn code_of(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    Vec::from_iter(lines.filter(|line| !line.trim_start().starts_with("//"))).join("\n")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}

/// The first name of each path that starts at the crate's root.
fn names_used(code: &str) -> Vec<&str> {
    let paths = code.split("crate::").skip(1);
    let groups = paths.map(|path| match path.strip_prefix('{') {
        Some(group) => &group[..group.find(';').unwrap()],
        None => words(path).next().unwrap(),
    });
    let items = groups.flat_map(|group| group.split(','));
    items.filter_map(|item| words(item).next()).collect()
}

#[test]
fn each_layer_uses_only_those_that_it_is_built_on() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = code_of(&source.join("lib.rs"));
    let mut layer_of = HashMap::new();
    for (layer, modules, _) in LAYERS {
        layer_of.extend(modules.iter().map(|module| (*module, layer)));
    }
    for export in root.split("pub use ").skip(1) {
        let mut names = words(&export[..export.find(';').unwrap()]);
        if let Some(&layer) = layer_of.get(names.next().unwrap()) {
            layer_of.extend(names.map(|name| (name, layer)));
        }
    }
    assert_eq!((layer_of["Error"], layer_of["Page"]), ("basics", "page"));

    let mut faults = Vec::new();
    for file in files_in(&source) {
        let path = file.strip_prefix(&source).unwrap().with_extension("");
        let module = path.iter().next().unwrap().to_str().unwrap();
        if module == "lib" || path.ends_with("tests") {
            continue;
        }
        let layer = layer_of.get(module).expect(module);
        for name in names_used(&code_of(&file)) {
            if layer_of.get(name).is_some_and(|used| !may_use(layer, used)) {
                faults.push(format!("{} uses {name}", path.display()));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
