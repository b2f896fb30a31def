//! Each layer of the engine uses only those below it, and only one of them knows of redb.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

const LAYERS: [&str; 8] = [
    "base", "bitmap", "blobs", "catalog", "query", "apply", "runtime", "api",
];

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
    let code = lines.filter(|line| !line.trim_start().starts_with("//"));
    code.collect::<Vec<_>>().join("\n")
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
fn each_layer_uses_only_those_below_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = code_of(&source.join("lib.rs"));
    let mut level_of: HashMap<_, _> = LAYERS.into_iter().zip(0..).collect();
    for export in root.split("pub use ").skip(1) {
        let mut names = words(&export[..export.find(';').unwrap()]);
        if let Some(&level) = level_of.get(names.next().unwrap()) {
            let types = names.filter(|name| name.starts_with(char::is_uppercase));
            level_of.extend(types.map(|name| (name, level)));
        }
    }
    assert_eq!((level_of["Key"], level_of["Db"]), (0, LAYERS.len() - 1));

    let mut faults = Vec::new();
    for (level, layer) in LAYERS.into_iter().enumerate() {
        let files = files_in(&source.join(layer));
        for file in files.iter().filter(|file| !file.ends_with("tests.rs")) {
            let code = code_of(file);
            for name in names_used(&code) {
                if level_of.get(name).is_some_and(|used| *used > level) {
                    faults.push(format!("{} uses {name}", file.display()));
                }
            }
            if layer != "blobs" && code.contains("redb::") {
                faults.push(format!("{} uses redb", file.display()));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
