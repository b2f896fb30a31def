//! Inputs that other bitmap stores got wrong.

use serde_json::json;

use crate::Shell;

#[test]
fn wide_ids_read_back_unchanged() {
    const IDS: &str = "10204510554222024 33383002443812481 18446744073709551615";
    let shell = Shell::new();
    shell.ok(&format!("set a {IDS}"));
    assert_eq!(shell.ok("count a"), "3");
    assert_eq!(shell.ok("get a 18446744073709551615"), "1");
    assert_eq!(shell.words("list a"), IDS);
    assert_eq!(shell.words("list a --format csv"), format!("offset {IDS}"));
    let rows: Vec<_> = IDS.split(' ').map(|id| json!({"offset": id})).collect();
    let printed: Vec<serde_json::Value> =
        serde_json::from_str(&shell.ok("list a --format json")).unwrap();
    assert_eq!(printed, rows);
    assert_eq!(shell.ok("list a --after 18446744073709551615"), "");
    shell.ok("export a a.bin --as roaring64");
    shell.ok("load b a.bin --as roaring64");
    assert_eq!(shell.words("list b"), IDS);
}

#[test]
fn one_far_bit_takes_a_few_bytes() {
    let shell = Shell::new();
    shell.ok("set a 4000000000");
    let info: serde_json::Value = serde_json::from_str(&shell.ok("info a --format json")).unwrap();
    assert!(info[0]["disk_bytes"].as_u64().unwrap() < 100, "{info}");
}

#[test]
fn a_missing_key_is_empty_and_is_named() {
    let shell = Shell::new();
    shell.ok("set a 1 100");
    let output = shell.run("list 'a - absent - all(none:*)'", "");
    assert_eq!(output.stdout, b"1\n100\n");
    let warnings = String::from_utf8(output.stderr).unwrap();
    assert!(
        warnings.contains("absent") && warnings.contains("none:*"),
        "{warnings}"
    );
}

#[test]
fn a_complement_is_bounded() {
    let shell = Shell::new();
    shell.ok("set a 1 3 5");
    assert_eq!(shell.words("list 'range(0..3) - a'"), "0 2");
    shell.ok("flip a 0..3");
    assert_eq!(shell.words("list a --before 3"), "0 2");
}

#[test]
fn a_sparse_listing_has_only_its_members() {
    let shell = Shell::new();
    shell.ok("set a 7000 560000 730000 5600000");
    assert_eq!(shell.words("list a"), "7000 560000 730000 5600000");
}

#[test]
fn a_result_may_replace_its_input() {
    let shell = Shell::new();
    shell.ok("set a 1 200000");
    shell.ok("set b 2 100000");
    assert_eq!(shell.ok("op a 'a | b'"), "4");
    assert_eq!(shell.words("list a"), "1 2 100000 200000");
}

#[test]
fn only_one_day_is_not_xor() {
    let shell = Shell::new();
    for write in ["set d1 1", "set d2 1", "set d3 1 2"] {
        shell.ok(write);
    }
    assert_eq!(shell.words("list 'exactly(1, d*)'"), "2");
    assert_eq!(shell.words("list 'd1 ^ d2 ^ d3'"), "1 2");
}

#[test]
fn bytes_and_fields_use_the_bit_order_of_redis() {
    let shell = Shell::new();
    shell.ok("set k 1 3 4");
    assert_eq!(shell.ok("bytes get k"), "X");
    assert_eq!(shell.ok("export k - --as redis"), "X");
    assert_eq!(shell.ok("field get k u7 --bit 0"), "44");
}

#[test]
fn a_field_may_cross_pages() {
    let shell = Shell::new();
    shell.ok("field set k u6 63 --bit 65533");
    assert_eq!(
        shell.ok("field add k u6 1 --bit 65533 --overflow saturate"),
        "63"
    );
    assert_eq!(shell.words("list k"), "65533 65534 65535 65536 65537 65538");
}

#[test]
fn looking_up_a_stranger_allots_nothing() {
    let shell = Shell::new();
    shell.ok("set k --ids ada");
    assert_eq!(shell.ok("get k --ids stranger"), "0");
    assert_eq!(shell.ok("clear k --ids stranger"), "0");
    assert_eq!(
        shell.words("ids lookup stranger --format csv"),
        "id,offset stranger,"
    );
    assert_eq!(
        shell.words("ids allot next --format csv"),
        "id,offset next,1"
    );
}
