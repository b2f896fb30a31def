//! `serve` as a process: killed, signalled, guarded, read beside, and migrated from.

#[cfg(unix)]
use std::io::{BufRead, BufReader, Write};
use std::thread;
use std::time::Duration;

use crate::Shell;
use crate::served::{Client, Served, write_until_killed};

#[test]
fn a_kill_under_load_loses_no_acknowledged_write() {
    let shell = Shell::new();
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut acknowledged, mut kills) = ([0; 4], 0);
    while kills < 12 || acknowledged.contains(&0) {
        let server = Served::start(shell.command("serve --cache 8MiB"));
        let writers = [0, 1, 2, 3].map(|writer| {
            let (client, first) = (server.client(), acknowledged[writer]);
            thread::spawn(move || write_until_killed(client, writer, first))
        });
        thread::sleep(Duration::from_millis(rng.u64(10..150)));
        drop(server);
        kills += 1;
        acknowledged = writers.map(|writer| writer.join().unwrap());
        for (writer, bits) in acknowledged.iter().enumerate() {
            let kept = shell.ok(&format!("count 'a{writer} & b{writer} & range(0..{bits})'"));
            assert_eq!(kept, bits.to_string(), "writer {writer}, kill {kills}");
        }
        assert_eq!(shell.ok("count '(a2 ^ b2) | (a3 ^ b3)'"), "0");
    }
    shell.ok("verify");
}

#[cfg(unix)]
#[test]
fn sigterm_closes_cleanly() {
    let shell = Shell::new();
    let mut server = Served::start(shell.command("serve"));
    let mut client = server.client();
    assert_eq!(client.ask("SETBIT k 7 1"), ":0");
    server.signal("TERM");
    assert_eq!(server.process.wait().unwrap().code(), Some(0));
    assert_eq!(client.exchange("PING", 1), None);
    assert_eq!(shell.ok("list k"), "7");
}

#[test]
fn a_forgotten_user_is_in_no_file_after_a_clean_shutdown() {
    let shell = Shell::new();
    let is_in_a_file = || {
        let files = std::fs::read_dir(shell.path("bitshelf.db")).unwrap();
        let mut contents = files.map(|file| std::fs::read(file.unwrap().path()).unwrap());
        contents.any(|bytes| bytes.windows(9).any(|window| window == b"zeb77@x.y"))
    };
    // The second server inherits the purge from one that was killed.
    for is_killed_first in [false, true] {
        let mut server = Served::start(shell.command("serve"));
        let requests = "SHELF.TRACK buy zeb77@x.y\nSAVE\nSHELF.FORGET zeb77@x.y";
        server.client().exchange(requests, 3).unwrap();
        if is_killed_first {
            drop(server);
            assert!(is_in_a_file());
            server = Served::start(shell.command("serve"));
        }
        assert_eq!(server.client().exchange("SHUTDOWN", 1), None);
        assert!(server.process.wait().unwrap().success());
        assert!(!is_in_a_file());
    }
}

#[cfg(target_os = "linux")]
#[test]
fn systemd_is_told_on_an_abstract_socket_and_a_stale_one_stops_nothing() {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixDatagram};

    let shell = Shell::new();
    let name = format!("bitshelf-test-{}", std::process::id());
    let systemd = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    drop(UnixDatagram::bind(shell.path("stale")).unwrap());
    for socket in [&format!("@{name}"), "stale", "missing"] {
        let mut command = shell.command("serve");
        command.env("NOTIFY_SOCKET", socket);
        assert_eq!(Served::start(command).client().ask("PING"), "+PONG");
    }
    let mut state = [0; 64];
    systemd.set_nonblocking(true).unwrap();
    let len = systemd.recv(&mut state).unwrap();
    assert_eq!(&state[..len], b"READY=1\n");
}

#[test]
fn other_commands_read_the_database_while_it_is_served() {
    let shell = Shell::new();
    let server = Served::start(shell.command("serve"));
    let mut client = server.client();
    assert_eq!(client.ask("SHELF.SETBITS login:20250101 1 1 2 3"), ":3");
    assert_eq!(shell.ok("count login:20250101"), "3");
    assert_eq!(client.ask("SETBIT login:20250102 2 1"), ":0");
    assert_eq!(shell.ok("list 'all(login:*)'"), "2");
    let report = shell.words("active login:%Y%m%d --format csv");
    assert_eq!(
        report,
        "period,users,complete 2025-01-01,3,true 2025-01-02,1,true"
    );
    assert_eq!(client.ask("SHELF.TRACK paid ann AT 2025-03-01"), ":1");
    let report = shell.words("active paid --format csv");
    assert_eq!(report, "period,users,complete 2025-03-01,1,true");
}

#[test]
fn the_password_comes_from_a_file_or_the_environment() {
    let shell = Shell::new();
    let mut from_environment = shell.command("serve");
    from_environment.env("BITSHELF_PASSWORD", "pass word");
    std::fs::write(shell.path("secret"), "\u{feff}pass word\r\n").unwrap();
    for command in [
        from_environment,
        shell.command("serve --password-file secret"),
    ] {
        let server = Served::start(command);
        let mut client = server.client();
        assert!(client.ask("PING").starts_with("-NOAUTH"));
        assert_eq!(client.ask("AUTH 'pass word'"), "+OK");
    }
    std::fs::write(shell.path("blank"), "\n").unwrap();
    shell.fails("serve --port 0 --password-file blank", 1, "empty");
    shell.fails("serve --port 0 --password-file lost", 1, "lost");
}

#[test]
fn migrate_copies_and_can_be_run_again() {
    let shell = Shell::new();
    let source = Served::start(shell.command("serve --db source"));
    let writes = "SETBIT keep 9 1\nSETBIT drop 9 1\nSELECT 2\nSETBIT two 2 1";
    source.client().exchange(writes, 4).unwrap();
    let migrate = format!("migrate redis://{}", source.address);
    assert!(
        shell
            .ok(&format!("{migrate} --match k*"))
            .starts_with("1 copied")
    );
    assert!(
        shell
            .ok(&format!("{migrate} --match k*"))
            .contains("1 already")
    );
    shell.ok(&format!("{migrate}/2 --into 0"));
    assert_eq!(shell.words("list any(*)"), "2 9");
    assert_eq!(shell.words("keys"), "keep two");
    shell.fails("migrate --db never nonsense", 1, "URL");
    assert!(!shell.path("never").exists());
}

#[test]
fn migrate_removes_and_overwrites_only_when_told_to() {
    let shell = Shell::new();
    let source = Served::start(shell.command("serve --db source"));
    let migrate = format!("migrate redis://{}", source.address);
    assert_eq!(source.client().ask("MSET day x gone x"), "+OK");
    shell.ok(&migrate);

    assert_eq!(source.client().ask("DEL gone"), ":1");
    assert!(shell.notes(&migrate).contains("deleted in Redis: gone"));
    assert_eq!(shell.words("keys"), "day gone");
    shell.ok(&format!("{migrate} --prune"));
    assert_eq!(shell.words("keys"), "day");

    shell.ok("set day 100");
    let refused = shell.run(&migrate, "");
    assert_eq!(refused.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("newer here: day"));
    assert_eq!(shell.ok("get day 100"), "1");
    shell.ok(&format!("{migrate} --overwrite"));
    assert_eq!(shell.ok("bytes get day"), "x");
}

#[test]
fn migrate_goes_back_and_overwrites_only_when_told_to() {
    let shell = Shell::new();
    let target = Served::start(shell.command("serve --db target"));
    let migrate = format!("migrate --to redis://{}", target.address);
    shell.fails(&migrate, 1, "bitshelf.db");
    shell.ok("set day 7");
    assert!(shell.ok(&migrate).starts_with("1 copied"));
    shell.ok("set day 8");
    let refused = shell.run(&migrate, "");
    assert_eq!(refused.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("different in Redis: day"));
    assert_eq!(target.client().ask("BITCOUNT day"), ":1");
    shell.ok(&format!("{migrate} --overwrite"));
    assert_eq!(target.client().ask("BITCOUNT day"), ":2");
    shell.fails(
        &format!("{migrate} redis://{}", target.address),
        1,
        "not both",
    );
}

#[test]
fn serve_fixes_the_zone_that_it_is_given() {
    let shell = Shell::new();
    let server = Served::start(shell.command("serve --tz Asia/Tokyo"));
    let track = "SHELF.TRACK login ann AT 2025-01-01T20:00Z";
    assert_eq!(server.client().ask(track), ":1");
    drop(server);
    assert_eq!(shell.words("keys"), "login:2025-01-02");
    shell.fails("serve --port 0 --tz UTC", 1, "Asia/Tokyo");
}

#[cfg(unix)]
#[test]
fn it_runs_as_a_service_on_a_unix_socket() {
    use std::os::unix::net::{UnixDatagram, UnixStream};

    let shell = Shell::new();
    let systemd = UnixDatagram::bind(shell.path("notify")).unwrap();
    (systemd.set_read_timeout(Some(Duration::from_secs(60)))).unwrap();
    // The second server finds the socket that the first, killed, has left.
    for count in [":1\r\n", ":2\r\n"] {
        let mut command = shell.command("serve --unix-socket socket");
        let process = (command.env("NOTIFY_SOCKET", shell.path("notify")).spawn()).unwrap();
        let address = String::new();
        let server = Served { process, address };
        let mut state = [0; 64];
        let len = systemd.recv(&mut state).unwrap();
        assert_eq!(state[..len].trim_ascii(), b"READY=1");

        server.signal("HUP");
        let (mut client, mut reply) = (
            UnixStream::connect(shell.path("socket")).unwrap(),
            String::new(),
        );
        client.write_all(b"INCR n\r\n").unwrap();
        BufReader::new(client).read_line(&mut reply).unwrap();
        assert_eq!(reply, count);
    }
    std::fs::write(shell.path("notes"), "mine").unwrap();
    shell.fails("serve --unix-socket notes", 1, "cannot listen on notes");
}

#[cfg(unix)]
#[test]
fn idle_clients_cannot_take_the_descriptors_that_the_database_needs() {
    let shell = Shell::new();
    let mut command = std::process::Command::new("sh");
    let script = r#"ulimit -n 128 && exec "$0" serve --cache 8MiB "$@""#;
    command.args(["-c", script, env!("CARGO_BIN_EXE_bitshelf")]);
    (command
        .current_dir(shell.path(""))
        .env_remove("BITSHELF_DB"))
    .stderr(std::process::Stdio::piped());
    let server = Served::start(command);
    let mut clients: Vec<_> = (0..150).map(|_| server.client()).collect();
    let refusal = (&mut clients[149].0).lines().next().unwrap().unwrap();
    assert_eq!(refusal, "-ERR max number of clients reached");
    // Enough for new segments of the log, and for checkpoints.
    for round in 0..400 {
        let set = format!("SET k{round} {}", format!("{round:x}").repeat(20_000));
        assert_eq!(clients[0].ask(&set), "+OK");
    }
    assert_eq!(clients[0].ask("SAVE"), "+OK");
}

#[cfg(target_os = "linux")]
#[test]
fn memory_stays_within_the_budget_whatever_clients_ask() {
    let shell = Shell::new();
    let server = Served::start(shell.command("serve --cache 8MiB"));
    let long_names = (0..100_000).map(|n| format!("SETBIT {n:0200} 1 1\n"));
    for request in long_names.collect::<Vec<_>>().chunks(5000) {
        server.client().exchange(&request.concat(), 5000).unwrap();
    }
    assert_eq!(server.client().ask("SETBIT wide 800000000 1"), ":0");
    let _idle: Vec<_> = (0..500).map(|_| server.client()).collect();
    let large_replies = [
        ("KEYS *", 5_000_000),
        ("SHELF.LIST range(0..4000000)", 4_000_001),
        ("MULTI\nSETBIT k 1 1\nGET wide\nEXEC", 7),
        ("DIGEST wide", 2),
    ];
    thread::scope(|scope| {
        for (request, lines) in large_replies.into_iter().cycle().take(8) {
            let mut client = server.client();
            scope.spawn(move || {
                write!(client.0.get_mut(), "{request}\nQUIT\n").unwrap();
                let bytes = std::io::copy(&mut client.0, &mut std::io::sink()).unwrap();
                assert!(bytes > lines * 4, "{request}");
            });
        }
    });
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.process.id())).unwrap();
    let peak = status
        .split_once("VmHWM:")
        .unwrap()
        .1
        .split_whitespace()
        .next();
    let mebibytes = peak.unwrap().parse::<u64>().unwrap() / 1024;
    assert!(mebibytes <= 8 + 64, "{mebibytes} MiB");
}

#[test]
fn the_command_line_refuses_a_stray_write_to_an_events_day_too() {
    let shell = Shell::new();
    shell.ok("track visit a --at 2025-01-01");
    shell.ok("set raw 5");
    for stray in [
        "set DAY 5",
        "copy raw DAY",
        "op DAY raw",
        "field set DAY u1 1 --index 5",
    ] {
        shell.fails(
            &stray.replace("DAY", "visit:2025-01-02"),
            1,
            "holds mapped ids",
        );
    }
    shell.ok("copy visit:2025-01-01 visit:2025-01-03");
    shell.ok("track visit b --at 2025-01-02");
}

/// Records users `first`, `first + 1`, … as a Redis application does: offsets from a hash, in a
/// script, into sharded keys. Returns the first that was not acknowledged.
#[cfg(feature = "lua")]
fn record_until_killed(mut client: Client, writer: usize, first: u64) -> u64 {
    const SCRIPT: &str = "for _, id in ipairs(ARGV) do \
        local offset = redis.call('HGET', 'ids', id) \
        if not offset then offset = redis.call('INCR', 'last') redis.call('HSET', 'ids', id, offset) end \
        redis.call('SETBIT', 'login:' .. offset % 4, math.floor(offset / 4), 1) end return 1";
    client.expect_a_kill();
    let mut next = first;
    loop {
        let ids: String = (next..next + 20)
            .map(|n| format!(" {writer}:{n}"))
            .collect();
        match client.exchange(&format!("EVAL \"{SCRIPT}\" 0{ids}"), 1) {
            Some(reply) => assert_eq!(reply, [":1"]),
            None => return next,
        }
        next += 20;
    }
}

#[cfg(feature = "lua")]
#[test]
fn a_kill_loses_no_acknowledged_script_and_leaves_none_half_done() {
    let shell = Shell::new();
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut acknowledged, mut kills) = ([0; 3], 0);
    while kills < 10 || acknowledged.iter().any(|users| *users < 200) {
        let server = Served::start(shell.command("serve --cache 8MiB"));
        let writers = [0, 1, 2].map(|writer| {
            let (client, first) = (server.client(), acknowledged[writer]);
            thread::spawn(move || record_until_killed(client, writer, first))
        });
        thread::sleep(Duration::from_millis(rng.u64(10..200)));
        drop(server);
        kills += 1;
        acknowledged = writers.map(|writer| writer.join().unwrap());

        let db = bitshelf::Db::open_read_only(shell.path("bitshelf.db")).unwrap();
        let view = db.snapshot().unwrap();
        let mut ids = view.hash("ids").unwrap();
        let bits = (0..4).map(|shard| view.count(format!("login:{shard}")).unwrap());
        assert_eq!(
            (bits.sum::<u64>(), ids.len() % 20),
            (ids.len(), 0),
            "kill {kills}"
        );
        for (writer, users) in acknowledged.iter().enumerate() {
            for user in 0..*users {
                let offset = ids.get(format!("{writer}:{user}")).unwrap().unwrap();
                let offset: u64 = String::from_utf8(offset).unwrap().parse().unwrap();
                assert!(
                    view.get(format!("login:{}", offset % 4), offset / 4)
                        .unwrap()
                );
            }
        }
    }
    shell.ok("verify");
}

#[test]
fn a_second_server_is_refused() {
    let shell = Shell::new();
    let first = Served::start(shell.command("serve"));
    shell.fails("serve --port 0", 1, "already being served");
    drop(first);
    Served::start(shell.command("serve"));
}

#[test]
fn every_writing_command_works_beside_a_loaded_server() {
    let shell = Shell::new();
    let server = Served::start(shell.command("serve --cache 8MiB"));
    let source = Served::start(shell.command("serve --db source"));
    assert_eq!(source.client().ask("HSET moved f v"), ":1");
    let log = "user,event,time\nann,login,2025-01-01\nbo,login,2025-01-02\n";
    std::fs::write(shell.path("log.csv"), log).unwrap();
    let writers = [0, 1, 2].map(|writer| {
        let client = server.client();
        thread::spawn(move || write_until_killed(client, writer, 0))
    });

    let (mut client, migrate) = (
        server.client(),
        format!("migrate redis://{}", source.address),
    );
    for (command, question, answer) in [
        ("set k 1 2 3", "BITCOUNT k", ":3"),
        ("op twin k", "BITCOUNT twin", ":3"),
        ("field add n u8 5 --index 0", "BITCOUNT n", ":2"),
        ("delete twin", "EXISTS twin", ":0"),
        ("import log.csv", "SHELF.COUNT any(login:*)", ":2"),
        (
            "track login cy --at 2025-01-02",
            "SHELF.TRACK login cy AT 2025-01-02",
            ":0",
        ),
        ("forget ann", "SHELF.COUNT any(login:*)", ":2"),
        (
            "keep login --days 36500",
            "SHELF.TRACK login di AT 2025-01-01",
            ":1",
        ),
        (&migrate, "HLEN moved", ":1"),
        ("compact", "BITCOUNT k", ":3"),
        ("backup copy", "BITCOUNT k", ":3"),
    ] {
        shell.ok(command);
        assert_eq!(client.ask(question), answer, "{command}");
    }
    drop(server);
    for (writer, thread) in writers.into_iter().enumerate() {
        let bits = thread.join().unwrap();
        let kept = shell.ok(&format!("count 'a{writer} & b{writer} & range(0..{bits})'"));
        assert!(bits > 0 && kept == bits.to_string(), "{kept} of {bits}");
    }
    assert!(
        shell
            .ok("active login --by month --format csv")
            .contains(",3,")
    );
    shell.ok("verify");
}

#[test]
fn watches_expiry_and_cursors_follow_another_process() {
    let shell = Shell::new();
    let server = Served::start(shell.command("serve"));
    let (mut client, mut watcher) = (server.client(), server.client());
    assert_eq!(client.ask("MSET a 1 c 1 e 1"), "+OK");
    for (command, outcome) in [
        ("set other 1", "*0"),
        ("compact", "*0"),
        ("set missing 1; delete missing", "*-1"),
        ("set missing 1; delete missing; compact", "*-1"),
        ("set a 100", "*-1"),
        ("set missing 1", "*-1"),
        ("expire a 1h", "*-1"),
    ] {
        assert_eq!(watcher.ask("WATCH a missing"), "+OK");
        command
            .split(';')
            .for_each(|command| drop(shell.ok(command)));
        assert_eq!(
            watcher.exchange("MULTI\nEXEC", 2).unwrap()[1],
            outcome,
            "{command}"
        );
    }
    assert!((3000..=3600).contains(&client.ask("TTL a")[1..].parse().unwrap()));

    let cursor = client.exchange("SCAN 0 COUNT 2", 8).unwrap().remove(2);
    shell.ok("delete c missing other");
    shell.ok("set d 1");
    let rest = client.exchange(&format!("SCAN {cursor}"), 8).unwrap();
    assert_eq!(rest.join(" "), "*2 $1 0 *2 $1 d $1 e");
}

#[test]
fn reads_go_on_however_many_writers_wait_for_another_process() {
    let shell = Shell::new();
    let server = Served::start(shell.command("serve"));
    let db = bitshelf::Db::open(shell.path("bitshelf.db")).unwrap();
    let mut turn = db.begin().unwrap();
    turn.write_bytes("n", 0, b"1000").unwrap();
    let mut writers: Vec<_> = (0..200).map(|_| server.client()).collect();
    for writer in &mut writers {
        writer.exchange("INCR n", 0).unwrap();
    }
    assert_eq!(server.client().ask("EXISTS n"), ":0");
    turn.commit().unwrap();
    for writer in &mut writers {
        assert!(writer.exchange("", 1).unwrap()[0].starts_with(":1"));
    }
    assert_eq!(server.client().exchange("GET n", 2).unwrap()[1], "1200");
}

/// An application's sharded days, some of them rolled up and some dropped, against a list of visits.
#[test]
fn forget_erases_exactly_its_users_from_an_applications_own_layout() {
    for (rule, has_id_map) in [("mod:3", true), ("range:20", false)] {
        let shell = Shell::new();
        let place = |offset: u64| match has_id_map {
            true => (offset % 3, offset / 3),
            false => (offset / 20, offset % 20),
        };
        let name = |offset| format!("{}{offset}", if has_id_map { "zeb" } else { "" });
        let (mut rng, mut visits) = (fastrand::Rng::with_seed(1), Vec::new());
        let db = bitshelf::Db::open(shell.path("bitshelf.db")).unwrap();
        let mut tx = db.begin().unwrap();
        for offset in 0..60 {
            (tx.hash_set("ids", &[(name(offset), offset.to_string())])).unwrap();
            for day in (1..=28).filter(|_| rng.bool()) {
                let (shard, bit) = place(offset);
                tx.set(format!("login:202502{day:02}:{shard}"), bit)
                    .unwrap();
                visits.push((day, offset));
            }
        }
        tx.commit().unwrap();
        db.close().unwrap();
        shell.ok("rollup login:%Y%m%d:1");
        shell.ok("keep login:%Y%m%d:2 --days 1 --totals");

        let map = if has_id_map { "--id-map ids" } else { "" };
        let (gone, layout) = ([1, 22, 41], format!("--shards {rule} {map}"));
        let ids = gone.map(name).join(" ");
        assert_eq!(
            shell.ok(&format!(
                "forget {ids} --keys login:%Y%m%d:{{shard}} {layout}"
            )),
            "3"
        );

        let db = bitshelf::Db::open_read_only(shell.path("bitshelf.db")).unwrap();
        let (view, mut derived) = (db.snapshot().unwrap(), std::collections::BTreeSet::new());
        for (day, offset) in visits
            .into_iter()
            .filter(|(_, offset)| place(*offset).0 < 2)
        {
            let (shard, bit) = place(offset);
            let is_set = view.get(format!("login:202502{day:02}:{shard}"), bit);
            assert_eq!(is_set.unwrap(), !gone.contains(&offset));
        }
        for listed in ["rollup:*", "dropped:*"]
            .into_iter()
            .flat_map(|glob| view.keys(bitshelf::Space(128), glob))
        {
            let key = listed.unwrap().0;
            let shard = u64::from(key.name()[key.name().len() - 1] - b'0');
            let mut erased = gone.map(place).into_iter().filter(|place| place.0 == shard);
            assert!(
                erased.all(|(_, bit)| !view.get(&key, bit).unwrap()),
                "{key}"
            );
            assert!(view.count(&key).unwrap() > 10, "{key}");
            derived.insert(shard);
        }
        assert_eq!(Vec::from_iter(derived), [1, 2]);
        assert_eq!(
            view.hash("ids").unwrap().len(),
            if has_id_map { 57 } else { 60 }
        );
        assert!(!db.owes_purge().unwrap());
    }
}
