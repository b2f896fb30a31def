//! Whole keys: listing, moving, removal and expiry.

use crate::Shell;

#[test]
fn keys_are_listed_moved_and_deleted() {
    let shell = Shell::new();
    shell.ok("set b 1 2");
    shell.ok("copy b a:1");
    shell.ok("rename b c");
    assert_eq!(shell.words("keys"), "a:1 c");
    assert_eq!(
        shell.words("keys a* --format csv"),
        "key,count,expires a:1,2,"
    );
    shell.fails("rename b c", 1, "no key b");
    assert_eq!(shell.ok("delete c b a:1"), "2");
    assert_eq!(shell.ok("keys"), "");
}

#[test]
fn expiry_takes_durations_times_and_never() {
    let shell = Shell::new();
    shell.ok("set a 1");
    let due: jiff::Timestamp = shell.ok("expire a 30d").parse().unwrap();
    let seconds = due.duration_since(jiff::Timestamp::now()).as_secs();
    assert!((30 * 86_400 - seconds).abs() < 600);
    assert_eq!(
        shell.ok("expire a 2999-01-01T09:00+01:00"),
        "2999-01-01T08:00:00Z"
    );
    assert!(shell.ok("keys --long").ends_with("2999-01-01T08:00:00Z"));
    assert_eq!(shell.ok("expire a 2999-01-01"), "2999-01-01T00:00:00Z");
    assert_eq!(shell.ok("expire a never"), "never");
    assert_eq!(shell.words("keys --format csv"), "key,count,expires a,1,");
    shell.fails("expire a 30", 2, "30d");
    shell.fails("expire a '1d ago'", 2, "negative");
    shell.fails("expire absent 1d", 1, "no key absent");
    shell.ok("expire a 2001-01-01");
    assert_eq!(shell.ok("keys"), "");
}
