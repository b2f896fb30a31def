//! Import and reports.

use std::io::Write;

use crate::Shell;

const LOG: &str = "\
user,time,event,plan
ada,2025-01-06 09:00,signup,free
ada,2025-01-06 09:05,login,free
ada,2025-01-07 10:00,login,pro
=1+1,2025-01-07 11:00,signup,free
=1+1,2025-01-09 11:00,login,free
ada,2025-01-14 10:00,login,pro
";

fn imported() -> Shell {
    let shell = Shell::new();
    let summary = shell.pipe("import - --segment plan --format csv", LOG);
    assert!(
        summary.contains("CSV,user,time,event,ISO 8601,UTC,mapped,6,0,2,2,4,2025-01-06,2025-01-14"),
        "{summary}"
    );
    shell
}

#[test]
#[rustfmt::skip]
fn reports_print_their_documented_columns() {
    let shell = imported();
    for (command, expected) in [
        ("active login --by week", "period,users,complete 2025-01-06,2,true 2025-01-13,1,false"),
        ("active login --by week --week-start tue", "period,users,complete 2024-12-31,1,true 2025-01-07,2,true 2025-01-14,1,false"),
        ("active login --by total --where plan:pro", "period,users,complete 2025-01-06,1,true"),
        ("active login --window 3 --from 2025-01-09 --to 2025-01-10", "period,users,complete 2025-01-09,2,true 2025-01-10,1,true"),
        ("active * --last 2d --to 2025-01-08", "period,users,complete 2025-01-07,2,true 2025-01-08,0,true"),
        ("active login --by month --split plan", "segment,period,users,complete free,2025-01-01,2,false pro,2025-01-01,1,false"),
        ("retention login --by week", "cohort,size,offset,users,complete 2025-01-06,2,0,2,true 2025-01-06,2,1,1,false"),
        ("lifecycle login --by week", "period,new,returning,resurrected,dormant,complete 2025-01-06,2,0,0,0,true 2025-01-13,0,1,0,1,false"),
        ("stickiness login --to 2025-01-08", "days,users 1,0 2,1 3,0"),
        ("streaks login --min 2", "1"),
        ("funnel signup login --window 1", "step,event,same_day_or_later,later_day,open,users,median_seconds 1,signup,2,2,0,2,0 2,login,1,1,0,1,300"),
        ("funnel signup login --window 2d", "step,event,same_day_or_later,later_day,open,users,median_seconds 1,signup,,,0,2,0 2,login,,,0,2,86550"),
        ("funnel signup login --window 5m --by week", "period,step,event,same_day_or_later,later_day,open,users,median_seconds,complete \
          2025-01-06,1,signup,,,0,2,0,true 2025-01-06,2,login,,,0,1,300,true 2025-01-13,1,signup,,,0,0,,false 2025-01-13,2,login,,,0,0,,false"),
        ("funnel signup login --window 2d --by day --period 2025-01-07 --list", "user '=1+1"),
        ("paths signup", "path,users,times (end),1,1 login,1,1"),
        ("paths signup --path login --list", "user ada"),
        ("retention login --offsets 1,8", "cohort,size,offset,users,complete 2025-01-06,1,1,1,true 2025-01-06,1,8,1,true 2025-01-09,1,1,0,true"),
        ("funnel login signup --window 9", "step,event,same_day_or_later,later_day,open,users,median_seconds 1,login,2,2,0,2,0 2,signup,1,0,1,0,"),
        ("funnel signup login --window 2 --days-to-convert", "days,users 0,1 1,0 2,1"),
        ("funnel signup login --window 1 --dropped --list", "user '=1+1"),
        ("user ada login", "user,active_days,current_streak,longest_streak,days,current_capped,longest_capped ada,3,0,2,2025-01-06 2025-01-07 2025-01-14,false,false"),
        ("compare login --from 2025-01-10 --control 'plan:free - plan:pro' --variant plan:pro",
         "control_users,control_converted,variant_users,variant_converted,difference,low,high,confidence,method 1,0,1,1,1.000000,-0.122109,1.000000,95,newcombe"),
        ("streaks login --days 1 --list", "user '=1+1"),
    ] {
        assert_eq!(shell.words(&format!("{command} --format csv")), expected, "{command}");
    }
    assert_eq!(shell.words("count login:2025-01-07"), "1");
    assert!(shell.ok("user nobody login").starts_with("Not active"));
    assert_eq!(shell.ok("funnel signup login --window 1h"), "\
step  event   users  median_seconds  of step 1  median
   1  signup      2               0  100.0%     0s
   2  login       1             300  50.0%      5m");
    let triangle = shell.ok("retention login --by week");
    assert!(triangle.contains("100.0%  50.0%*") && !triangle.contains('\x1b'), "{triangle}");
}

#[test]
fn the_users_behind_a_number_are_listed_or_stored() {
    let shell = imported();
    assert_eq!(shell.words("active login --list"), "ada =1+1");
    assert_eq!(
        shell.ok("retention login --by week --period 2025-01-06 --offset 1 --list"),
        "ada"
    );
    assert_eq!(shell.ok("funnel signup login --window 1 --list"), "ada");
    shell.ok("track other ada --at 2025-01-19");
    assert_eq!(
        shell.ok("lifecycle login --by week --period 2025-01-13 --to 2025-01-19 --stage dormant --store gone"),
        "1"
    );
    assert_eq!(shell.ok("list gone --ids"), "=1+1");
}

#[test]
fn mistakes_name_their_cause() {
    let shell = imported();
    shell.fails("active lgoin", 1, "did you mean \"login\"");
    shell.fails(
        "active login --from 2025-02-01 --to 2025-01-01",
        1,
        "after its end",
    );
    shell.fails("active login --from 01/02/2025", 2, "could be");
    shell.fails("active login --by week --window 7", 2, "--window");
    shell.fails(
        "active login --where plan:Pro",
        1,
        "did you mean \"plan:pro\"",
    );
    shell.fails("active login --split country", 1, "import with --segment");
    shell.fails("active login --last 1h", 1, "`keep` with --buckets");
    shell.fails("streaks login --last 1h", 2, "in days");
    shell.fails(
        "lifecycle login --by week --period 2025-01-13 --stage dormant --store k",
        1,
        "not complete",
    );
    shell.fails("retention login --list", 2, "--period");
    shell.fails("track login ada --tz Asia/Tokyo", 1, "UTC");
    shell.fails("import missing.csv", 1, "missing.csv");
    shell.fails("--db nowhere active login --store x", 1, "nowhere");
    assert!(!shell.path("nowhere").exists());
}

#[test]
fn an_audience_of_raw_offsets_is_refused() {
    let shell = imported();
    shell.ok("set raw 1");
    shell.ok("set named --ids ada");
    shell.fails("active login --where raw", 1, "raw offsets");
    assert_eq!(shell.notes("active login --where named"), "");
}

#[test]
fn tracking_keeps_what_the_policy_says() {
    let shell = Shell::new();
    assert!(
        shell
            .ok("keep login --days 30 --buckets 5min --format csv")
            .ends_with("login,30,false,5min")
    );
    shell.ok("track login old --at 2020-01-01 --tz -03:00");
    shell.ok("track login old --at 2020-01-02");
    shell.ok("track login ada");
    assert_eq!(shell.ok("active login --last 1h --list"), "ada");
    assert_eq!(shell.words("active login --list"), "old ada");
    shell.fails("active login --from 2020-01-01", 1, "dropped");
}

#[test]
fn a_capped_streak_is_marked_in_every_format() {
    let shell = Shell::new();
    let now = jiff::Timestamp::now().as_second();
    let rows = (0..200).map(|ago| format!("ada,{},login\n", now - ago * 86_400));
    shell.pipe(
        "import -",
        format!("user,time,event\n{}", rows.collect::<String>()),
    );
    shell.ok("keep login --days 90");
    assert!(shell.ok("user ada login").contains("at least 9"));
    assert!(
        shell
            .ok("user ada login --format csv")
            .ends_with(",true,true")
    );
    assert!(
        shell
            .ok("user ada login --format json")
            .contains("\"current_capped\": true")
    );
    assert!(
        shell
            .ok("streaks login --format csv")
            .starts_with("days,users,capped")
    );
    shell.fails("streaks login --min 100", 1, "dropped");
}

#[test]
fn roll_ups_and_policies_stay_right_when_processes_take_turns() {
    let shell = Shell::new();
    let today = jiff::tz::TimeZone::UTC
        .to_datetime(jiff::Timestamp::now())
        .date();
    let day = |ago: i64| today - jiff::Span::new().days(ago);
    let rows = (0..120 * 300).map(|row| format!("u{},{},login\n", row * 7 % 1009, day(row / 300)));
    shell.pipe(
        "import -",
        format!("user,day,event\n{}", rows.collect::<String>()),
    );
    std::thread::scope(|scope| {
        for writer in 0..3 {
            let shell = &shell;
            scope.spawn(move || {
                for round in 0..8 {
                    shell.ok(&format!(
                        "track login w{writer}-{round} --at {}",
                        day(round * 14 + writer)
                    ));
                    if round % 3 == writer {
                        shell.ok(&format!("keep login --days {} --totals", 100 - round));
                    }
                }
            });
        }
    });
    assert!(
        shell
            .ok("active login --by total --format csv")
            .contains(",1033,")
    );
    let (from, to) = (day(90), day(1));
    let by_days = shell.ok(&format!("count any(login:{{{from}..{to}}})"));
    let by_roll_ups = shell.ok(&format!(
        "active login --by total --from {from} --to {to} --format csv"
    ));
    assert!(
        by_roll_ups.ends_with(&format!(",{by_days},true")),
        "{by_days} {by_roll_ups}"
    );
    shell.fails(&format!("active login --from {}", day(110)), 1, "dropped");
}

#[test]
fn a_zone_that_the_system_lacks_is_carried() {
    let shell = Shell::new();
    // A folder of rules with one zone in it stands in for the system's.
    std::fs::create_dir(shell.path("zones")).unwrap();
    std::fs::write(shell.path("zones/Nowhere"), "TZif2").unwrap();
    let mut track = shell.command("track login ada --at 2025-01-01T20:00Z --tz Asia/Tokyo");
    let output = track.env("TZDIR", shell.path("zones")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(shell.ok("keys"), "login:2025-01-02");
}

#[test]
fn the_sample_log_becomes_a_page() {
    let shell = Shell::new();
    shell.pipe(
        "import - --segment platform",
        include_str!("../../../examples/events.csv"),
    );
    shell.ok("report --funnel signup,share,upgrade --split platform -o report.html");
    let page = std::fs::read_to_string(shell.path("report.html")).unwrap();
    for title in [
        "Monthly active users",
        "Retention curve",
        "Lifecycle",
        "Streaks",
        "Funnel",
        "By platform",
    ] {
        assert!(page.contains(title), "{title}");
    }
}

#[test]
fn a_killed_import_leaves_nothing() {
    let shell = imported();
    let before = shell.ok("events");
    let mut import = shell.command("--cache 2MiB import -").spawn().unwrap();
    let mut log = import.stdin.take().unwrap();
    // A pipe holds little, so the import is deep into its work once all this has been taken.
    let rows: String = (0..500_000)
        .map(|user| format!("{user},2025-01-{:02},login\n", user % 28 + 1))
        .collect();
    write!(log, "user,day,event\n{rows}").unwrap();
    assert_eq!(shell.ok("events"), before);
    import.kill().unwrap();
    import.wait().unwrap();

    assert_eq!(shell.ok("events"), before);
    shell.ok("track login ada --at 2025-01-06");
    shell.ok("verify");
    assert_eq!(shell.ok("events"), before);
}
