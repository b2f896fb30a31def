//! `merge`, and `serve --follow` as processes that are killed.

use std::thread;
use std::time::{Duration, Instant};

use crate::Shell;
use crate::served::{Client, Served, write_until_killed};

#[track_caller]
fn eventually(mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < Duration::from_secs(120));
        thread::sleep(Duration::from_millis(5));
    }
}

fn replication_field(client: &mut Client, name: &str) -> String {
    let mut line = client.ask("INFO replication");
    let mut found = String::new();
    while !line.is_empty() {
        line = client.exchange("", 1).unwrap().remove(0);
        found.extend(line.strip_prefix(&format!("{name}:")));
    }
    found
}

#[test]
fn devices_are_merged_by_id_while_one_is_served() {
    let shell = Shell::new();
    for (till, user) in [
        ("north", "ada"),
        ("north", "bo"),
        ("south", "cy"),
        ("south", "ada"),
    ] {
        shell.ok(&format!(
            "--db {till} track buy {user} --at 2025-01-01 --sum amount=1.5"
        ));
    }
    let south = Served::start(shell.command("--db south serve"));
    let total = || shell.words("total buy --sum amount --by total --split till --format csv");
    shell.fails("merge north nowhere", 1, "nowhere");
    assert!(!shell.path("bitshelf.db").exists());
    assert!(
        shell
            .ok("merge north south --segment till")
            .contains("3 new ids")
    );
    assert_eq!(
        south
            .client()
            .ask("SHELF.TRACK buy di AT 2025-01-01 SUM amount 10"),
        ":1"
    );
    assert!(
        shell
            .ok("merge north south --segment till")
            .contains("2 of them again")
    );
    let totals = total();
    assert!(
        totals.contains(",2,4.5,") && totals.contains(",3,14.5,"),
        "{totals}"
    );

    shell.ok("--db north set seats 1");
    shell.fails("merge north", 1, "--raw-keys");
    assert!(shell.notes("merge north --raw-keys skip").contains("seats"));
    shell.ok("--db tokyo track buy ada --tz Asia/Tokyo");
    shell.fails("merge tokyo", 1, "Asia/Tokyo");
}

#[test]
fn a_standby_shows_only_whole_states_through_kills_of_either_side() {
    let shell = Shell::new();
    let serve = "serve --cache 8MiB";
    let mut source = Served::start(shell.command(serve));
    let port = source.address.rsplit_once(':').unwrap().1.to_owned();
    let follow = format!("--db standby {serve} --follow redis://{}", source.address);
    let mut standby = Served::start(shell.command(&follow));
    let (mut rng, mut acknowledged, mut shown) = (fastrand::Rng::with_seed(1), 0, 0);
    for round in 0..8 {
        let (client, first) = (source.client(), acknowledged);
        // It sets a bit of `a2` and of `b2` in each transaction.
        let writer = thread::spawn(move || write_until_killed(client, 2, first));
        for step in 0..20 {
            let mut reader = standby.client();
            assert_eq!(reader.ask("SHELF.COUNT a2^b2"), ":0");
            let count: u64 = reader.ask("BITCOUNT a2")[1..].parse().unwrap();
            assert!(count >= std::mem::replace(&mut shown, count));
            match (step, rng.u8(..12)) {
                (10, _) => {
                    drop(standby);
                    standby = Served::start(shell.command(&follow));
                }
                (_, 0) => drop(source.client().ask("SAVE")),
                (_, 1) => drop(shell.ok(["compact", "track login ada"][round % 2])),
                _ => thread::sleep(Duration::from_millis(rng.u64(..10))),
            }
        }
        drop(source);
        acknowledged = writer.join().unwrap();
        eventually(|| replication_field(&mut standby.client(), "master_link_status") == "down");
        source = Served::on_port(shell.command(serve), &port);
    }
    let mut reader = standby.client();
    assert_eq!(
        source.client().ask("SHELF.TRACK login bo AT 2025-01-01"),
        ":1"
    );
    eventually(|| reader.ask("SHELF.COUNT login:2025-01-01") == ":1");
    assert_eq!(
        reader.ask("BITCOUNT a2"),
        source.client().ask("BITCOUNT a2")
    );
    assert_eq!(shell.ok("--db standby list login:2025-01-01 --ids"), "bo");
    eventually(|| {
        replication_field(&mut reader, "bitshelf_lag_ms")
            .parse::<u64>()
            .is_ok()
    });
    assert_eq!(
        replication_field(&mut source.client(), "connected_slaves"),
        "1"
    );
    assert!(reader.ask("SETBIT a2 0 0").starts_with("-READONLY"));
    shell.ok("--db standby verify");
}

#[test]
fn a_standby_is_promoted_by_leaving_out_the_flag_and_then_never_overwritten() {
    let shell = Shell::new();
    std::fs::write(shell.path("password"), "secret").unwrap();
    shell.ok("set k 1 2");
    let source = Served::start(shell.command("serve --password-file password"));
    let follow = |db: &str, login: &str| {
        format!("--db {db} serve --follow redis://{login}{}", source.address)
    };
    shell.fails(&follow("standby", ""), 1, "NOAUTH");
    assert!(!shell.path("standby").exists());
    drop(Served::start(shell.command(
        &(follow("standby", "") + " --password-file password"),
    )));

    let promoted = Served::start(shell.command("--db standby serve"));
    assert_eq!(promoted.client().ask("SETBIT k 3 1"), ":0");
    drop(promoted);
    shell.fails(&follow("standby", ":secret@"), 1, "has been written to");
    assert_eq!(shell.words("--db standby list k"), "1 2 3");

    shell.ok("--db other set k 9");
    shell.ok("--db other backup copy");
    shell.fails(&follow("other", ":secret@"), 1, "no copy");
    shell.fails(&follow("copy", ":secret@"), 1, "another database");
}

#[test]
fn reports_read_an_applications_shards_and_id_map_while_it_is_served() {
    let shell = Shell::new();
    let server = Served::start(shell.command("serve"));
    let mut client = server.client();
    // Ada and Bo have the same place in their shards.
    for (user, offset, days) in [("ada", 4, "12"), ("bo", 5, "1"), ("cy", 7, "2")] {
        client.ask(&format!("HSET ids {user} {offset}"));
        for day in days.chars() {
            client.ask(&format!(
                "SETBIT login:2025020{day}:{} {} 1",
                offset % 2,
                offset / 2
            ));
        }
    }
    client.ask("SETBIT paying 7 1");
    let (login, split) = ("login:%Y%m%d:{shard}", "--id-map ids --shards mod:2");
    let users = |flags: &str| shell.ok(&format!("active {login} --by total --format csv {flags}"));
    assert!(users("").contains(",3,") && users("--where paying --shards mod:2").contains(",1,"));
    assert_eq!(
        shell.words(&format!("active {login} --list {split}")),
        "ada bo cy"
    );
    shell.ok(&format!(
        "active {login} --from 2025-02-02 --store recent {split}"
    ));
    assert_eq!(shell.words("list recent"), "4 7");
    let calendar = shell.ok(&format!(
        "user ada {login} {split} --to 2025-02-02 --format csv"
    ));
    assert!(calendar.contains("2025-02-01 2025-02-02"), "{calendar}");
    shell.fails(&format!("active {login} --list"), 1, "--shards");
}

/// Sets bit n of `key` for n = 0, 1, …; returns how many of them a standby was confirmed to have.
fn confirm_until_killed(mut client: Client, key: usize) -> u64 {
    client.expect_a_kill();
    let mut confirmed = 0;
    loop {
        let mut requests: String = (confirmed..confirmed + 10)
            .map(|n| format!("SETBIT confirmed{key} {n} 1\n"))
            .collect();
        requests += "WAIT 1 0";
        match client.exchange(&requests, 11) {
            Some(replies) => assert_eq!(replies[10], ":1"),
            None => return confirmed,
        }
        confirmed += 10;
    }
}

#[test]
fn a_promoted_standby_has_every_write_that_wait_confirmed() {
    let shell = Shell::new();
    let mut rng = fastrand::Rng::with_seed(1);
    let serve = |round: usize| format!("--db {round} serve --cache 8MiB");
    let follow =
        |round, primary: &Served| format!("{} --follow redis://{}", serve(round), primary.address);
    let mut primary = Served::start(shell.command(&serve(0)));
    // Each standby is the primary of the next round.
    for round in 1..=6 {
        let standby = Served::start(shell.command(&follow(round, &primary)));
        let keys = [0, 1, 2].map(|writer| round * 3 + writer);
        let writers = keys.map(|key| {
            let client = primary.client();
            thread::spawn(move || confirm_until_killed(client, key))
        });
        let (client, mut observer) = (primary.client(), primary.client());
        let unconfirmed_load = thread::spawn(move || write_until_killed(client, 1, 0));
        for key in keys {
            eventually(|| observer.ask(&format!("GETBIT confirmed{key} 10")) == ":1");
        }
        if round % 2 == 0 {
            observer.ask("SAVE");
        }
        thread::sleep(Duration::from_millis(rng.u64(..200)));
        drop(std::mem::replace(&mut primary, standby));

        let mut client = primary.client();
        assert_eq!(client.ask("REPLICAOF NO ONE"), "+OK");
        unconfirmed_load.join().unwrap();
        for (key, writer) in keys.into_iter().zip(writers) {
            let confirmed = writer.join().unwrap();
            let kept = client.ask(&format!("SHELF.COUNT confirmed{key}&range(0..{confirmed})"));
            assert!(
                confirmed >= 10 && kept == format!(":{confirmed}"),
                "{kept} of {confirmed}"
            );
        }
    }
    shell.fails(&format!("{} --port 0", serve(6)), 1, "already being served");
    shell.fails(&follow(0, &primary), 1, "move its folder aside");
    shell.ok("--db 6 verify");
}

#[test]
fn a_standby_that_stops_has_purged_a_forgotten_user() {
    let shell = Shell::new();
    let is_in_a_file = || {
        let files = std::fs::read_dir(shell.path("standby")).unwrap();
        let mut contents = files.map(|file| std::fs::read(file.unwrap().path()).unwrap());
        contents.any(|bytes| bytes.windows(9).any(|window| window == b"zeb77@x.y"))
    };
    let primary = Served::start(shell.command("serve"));
    let follow = format!("--db standby serve --follow redis://{}", primary.address);
    let mut standby = Served::start(shell.command(&follow));
    // The first purge is made at once, and the second would wait a quarter of an hour.
    for user in ["first", "zeb77@x.y"] {
        for request in [
            format!("SHELF.TRACK buy {user}"),
            format!("SHELF.FORGET {user}"),
        ] {
            let mut client = primary.client();
            let lines = if request.contains("TRACK") { 4 } else { 13 };
            let replies = client.exchange(&format!("{request}\nSAVE\nDEL none\nWAIT 1 0"), lines);
            assert_eq!(replies.unwrap().last().unwrap(), ":1");
        }
    }
    let owes_purge = || bitshelf::Db::open_read_only(shell.path("standby"))?.owes_purge();
    assert!(owes_purge().unwrap());
    drop(primary);
    eventually(|| replication_field(&mut standby.client(), "master_link_status") == "down");
    assert_eq!(standby.client().exchange("SHUTDOWN", 1), None);
    assert!(standby.process.wait().unwrap().success());
    assert!(!owes_purge().unwrap() && !is_in_a_file());
}
