//! The header that is checked in must be the one that the code gives.

use cbindgen::{Builder, Config, DocumentationStyle, Language, Style};

const MACROS: &str = "
/* The length of a text that ends in a zero. */
#define BITSHELF_STRLEN ((size_t)-1)
/* Such a text and its length, as two arguments. */
#define BITSHELF_TEXT(text) (text), BITSHELF_STRLEN

/* For a library without analytics, its pkg-config file defines this. */
#ifndef BITSHELF_NO_ANALYTICS
#define BITSHELF_ANALYTICS 1
#endif";

#[test]
fn the_header_is_current() {
    let config = Config {
        language: Language::C,
        header: Some(include_str!("../preamble.h").trim_end().into()),
        include_guard: Some("BITSHELF_H".into()),
        no_includes: true,
        sys_includes: ["stdbool.h", "stddef.h", "stdint.h"].map(Into::into).into(),
        after_includes: Some(MACROS.into()),
        defines: [("feature = analytics".into(), "BITSHELF_ANALYTICS".into())].into(),
        cpp_compat: true,
        usize_is_size_t: true,
        style: Style::Type,
        documentation_style: DocumentationStyle::C99,
        ..Config::default()
    };
    let (builder, mut header) = (Builder::new().with_config(config), Vec::new());
    builder
        .with_src("src/lib.rs")
        .generate()
        .unwrap()
        .write(&mut header);
    if std::env::var_os("BITSHELF_WRITE_HEADER").is_some() {
        std::fs::write("include/bitshelf.h", &header).unwrap();
    }
    let is_current = std::fs::read("include/bitshelf.h").unwrap() == header;
    assert!(is_current, "run this test with BITSHELF_WRITE_HEADER=1");
}
