//! Names the shared library as programs will look for it. The number goes up whenever a program that
//! was built for an earlier library could no longer run on this one.

fn main() {
    let target = |name: &str| std::env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    if target("FAMILY") == "unix" && target("VENDOR") != "apple" {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libbitshelf.so.0");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
