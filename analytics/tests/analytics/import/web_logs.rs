//! The logs of web servers.

use bitshelf_analytics::Import;

use super::{contents, some, with};
use crate::shelf::{Shelf, assert_fails};

#[test]
fn the_client_is_told_from_the_site_and_from_proxies() {
    let import = with(|it| it.segments = vec!["host".into(), "login".into()]);
    let line = |start| format!(r#"{start} [10/Oct/2025:13:55:36 +0000] "GET / HTTP/1.1" 200 5"#);
    for (start, others) in [
        (
            "shop.example:443 192.0.2.1 - -",
            &["host:shop.example:443"][..],
        ),
        (
            "203.0.113.5:80 192.0.2.1 - ada l",
            &["host:203.0.113.5:80", "login:ada l"],
        ),
        (
            "shop.example 192.0.2.1, 10.0.0.1 - -",
            &["host:shop.example"],
        ),
        ("192.0.2.1, 10.0.0.1 - -", &[]),
        ("192.0.2.1,198.51.100.7,10.0.0.1 - ada", &["login:ada"]),
        ("192.0.2.1 10.0.0.1 - -", &[]),
        ("10.0.0.1 192.0.2.1, 198.51.100.7 - -", &[]),
        ("- 192.0.2.1 - -", &[]),
        ("192.0.2.1:51234 - -", &[]),
        ("192.0.2.1 shop.example -", &[]),
    ] {
        let keys = others.iter().chain(&["request:2025-10-10"]);
        let expected = Vec::from_iter(keys.map(|key| format!("{key}=192.0.2.1")));
        assert_eq!(contents(&import, line(start)), expected, "{start}");
    }
    for (start, user) in [
        ("shop.example:80 isp.example - -", "isp.example"),
        ("[2001:db8::1]:80 - -", "2001:db8::1"),
    ] {
        assert_eq!(
            contents(&Import::default(), line(start)),
            [format!("request:2025-10-10={user}")]
        );
    }
    let behind_proxy = line("10.0.0.1 - -") + r#" "-" "curl" "192.0.2.1, 10.0.0.2""#;
    assert_eq!(
        contents(&with(|it| it.user = some("forwarded")), behind_proxy),
        ["request:2025-10-10=192.0.2.1"]
    );
}

#[test]
fn iis_may_change_its_fields_within_a_file() {
    let first = "#Software: Microsoft Internet Information Services 10.0\r\n#Version: 1.0\r
#Fields: date time s-ip cs-method cs-uri-stem c-ip sc-status\r\n";
    let second = "#Date: 2025-10-11 00:00:00\r\n#Fields: date time c-ip cs-uri-stem s-ip\r\n";
    // Each part is longer than the chunks in which text is read.
    let log = first.to_owned()
        + &"2025-10-10 23:30:00 10.0.0.1 GET /a 192.0.2.1 200\r\n".repeat(12_000)
        + second
        + &"2025-10-11 00:30:00 192.0.2.2 /b 10.0.0.1 \r\n".repeat(12_000);
    let shelf = Shelf::new();
    shelf.set_zone("Europe/Paris");
    let import = with(|it| it.segments = vec!["path".into(), "s-ip".into()]);
    let summary = shelf.import(&import, &log).unwrap();
    assert_eq!((summary.rows, summary.files[0].format), (24_000, "W3C log"));
    assert_eq!(
        shelf.contents(),
        [
            "path:/a=192.0.2.1",
            "path:/b=192.0.2.2",
            "request:2025-10-11=192.0.2.1,192.0.2.2",
            "s-ip:10.0.0.1=192.0.2.1,192.0.2.2"
        ]
    );
    assert_fails(
        shelf.import(&import, log + "2025-10-11 00:30:00 192.0.2.2"),
        &["line 24006", "3 cells"],
    );
}

#[test]
fn cloudfront_has_tabs_and_others_have_quotes() {
    for row in [
        "2025-10-10\t09:00:00\t192.0.2.1\tAn agent\t-",
        r#"2025-10-10 09:00:00 192.0.2.1 "An agent" -"#,
    ] {
        let log =
            format!("#Version: 1.0\n#Fields: date time c-ip cs(User-Agent) cs(Referer)\n{row}");
        let import = with(|it| it.segments = vec!["agent".into(), "referrer".into()]);
        assert_eq!(
            contents(&import, log),
            ["agent:An agent=192.0.2.1", "request:2025-10-10=192.0.2.1"]
        );
    }
}
