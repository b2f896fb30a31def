//! Keys of values.

use crate::shell::Shell;

#[test]
fn values_are_written_and_summed_up() {
    let shell = Shell::new();
    assert_eq!(
        shell.pipe("values set v:1 -", "1 70\n2,20\r\n3\t-5\n\n\"4\";\"20\"\n"),
        "4"
    );
    assert_eq!(shell.ok("values add v:2 1 50"), "50");
    assert_eq!(shell.ok("values add v:2 1 -20"), "30");
    shell.ok("set pro 2 3 9");
    for (line, expected) in [
        ("values get v:1 3", "-5"),
        ("values sum v:*", "135"),
        ("values sum v:* --where pro", "15"),
        ("values min v:1", "-5"),
        ("values max v:*", "100"),
        ("values mean v:1", "26.25"),
        ("values quantile v:1 0.5", "20"),
        (
            "values top v:* 3 --format csv",
            "offset,value 1,100 2,20 4,20",
        ),
        ("count 'value(v:*) >= 20 - pro'", "2"),
        ("values store all v:* --where 'range(0..4)'", "3"),
        ("values clear all 2 3..", "2"),
        ("values list all --format csv", "offset,value 1,100"),
    ] {
        assert_eq!(shell.words(line), expected, "{line}");
    }
}

#[test]
fn mistakes_change_nothing() {
    let shell = Shell::new();
    shell.ok("values set v 1 9223372036854775807");
    shell.ok("set bits 1");
    for input in ["2 5\n1 1\n", "2 5\n3 1.5\n", "2 5\n3 12,50\n", "2 5\n3\n"] {
        assert_eq!(
            shell.run("values add v -", input).status.code(),
            Some(1),
            "{input}"
        );
    }
    shell.fails("values get v 2", 1, "2 has no value in v");
    shell.fails("values add v 1 1", 1, "does not fit");
    shell.fails("values set v 1", 1, "an offset and a value");
    shell.fails("values max v --where 'bits - bits'", 1, "no values");
    shell.fails("values quantile v 50", 1, "from 0 to 1");
    shell.fails("values sum bits", 1, "holds a bitmap, not values");
    shell.fails("count v", 1, "holds values, not a bitmap");
    shell.fails("values set v ada 1 --ids", 1, "raw offsets");
}

#[test]
fn ids_have_values_until_they_are_forgotten() {
    let shell = Shell::new();
    shell.pipe("values add spent --ids -", "Ada L\t5\nbo,7\nAda L\t6\n");
    assert_eq!(shell.ok("values get spent --ids 'Ada L'"), "11");
    shell.ok("forget bo");
    assert_eq!(
        shell.words("values top spent 9 --ids --format csv"),
        "id,value Ada L,11"
    );
}

#[test]
fn a_refusal_names_the_last_day_that_lacks_a_property() {
    let shell = Shell::new();
    let log = |days: &[&str]| {
        let rows = days.iter().map(|day| format!("2025-{day},ada,login,DE\n"));
        format!("time,user,event,country\n{}", rows.collect::<String>())
    };
    shell.pipe("import - --property country", log(&["01-01", "04-02"]));
    let without = log(&["01-20", "02-10", "03-05"]).replace("country", "place");
    shell.pipe("import -", without);
    let report = "active 'login[country=DE]' --by month";
    shell.fails(report, 1, "the last is 2025-03-05");
    shell.ok(&format!("{report} --from 2025-04-01"));
}
