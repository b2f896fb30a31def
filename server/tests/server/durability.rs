//! What a reply promises, on a simulated disk. Killing a process cannot show a missing sync.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bitshelf::Options;
use bitshelf::testing::{Action, Fault, SimDisk};

use crate::support::{Client, Shelf, eventually};

fn on(disk: SimDisk) -> Options {
    Options::new().background(false).file_system(Arc::new(disk))
}

fn serve(disk: &SimDisk) -> Shelf {
    Shelf::serving(on(disk.clone()).open("db").unwrap())
}

#[test]
fn power_may_fail_as_soon_as_a_reply_has_arrived() {
    let disk = SimDisk::new();
    let shelf = serve(&disk);
    let mut client = shelf.client();
    let scripts = [
        "SETBIT k 9000000 1 => :0",
        "BITFIELD k SET u1 1 1 => [:0]\nGETBIT k 1 => :1",
        "MULTI => +OK\nSETBIT k 2 1 => +QUEUED\nEXEC => [:0]",
        "SETBIT other 3 1 => :0\nBITOP OR k k other => :1125001",
        "SHELF.SETBITS k 1 4 => :1\nQUIT => +OK",
    ];
    for (bits, script) in (1..).zip(scripts) {
        client.check(script);
        for seed in 0..8 {
            let db = on(disk.after_power_loss(seed)).open("db").unwrap();
            assert_eq!(db.count("k").unwrap(), bits, "{script}");
        }
    }
}

#[test]
fn a_pipeline_shares_its_syncs() {
    let (disk, syncs) = (SimDisk::new(), Arc::new(AtomicUsize::new(0)));
    let (shelf, counted) = (serve(&disk), Arc::clone(&syncs));
    disk.intercept(move |_, step| {
        counted.fetch_add(usize::from(step.action == Action::Sync), SeqCst);
        None
    });
    let round = |n| format!("INCR n => :{n}\nSETBIT k {n} 1 => :0\nBITCOUNT k 0 -1 => :{n}\n");
    shelf
        .client()
        .check(&(1..=300).map(round).collect::<String>());
    assert!((1..100).contains(&syncs.load(SeqCst)), "{syncs:?}");
}

/// Holds up the sync of one write until twenty more clients have written, and checks that reads go on
/// meanwhile. Later syncs meet `fault`. Returns the twenty, and the number of syncs that have begun.
fn write_behind_a_slow_sync(
    shelf: &Shelf,
    disk: &SimDisk,
    fault: Option<Fault>,
) -> (Vec<Client>, Arc<AtomicUsize>) {
    let (mut reader, mut first) = (shelf.client(), shelf.client());
    first.check("SETBIT k 100 1 => :0");
    let (syncs, is_held) = (
        Arc::new(AtomicUsize::new(0)),
        Arc::new(AtomicBool::new(true)),
    );
    let (counted, held) = (Arc::clone(&syncs), Arc::clone(&is_held));
    disk.intercept(move |_, step| {
        let is_later = step.action == Action::Sync && counted.fetch_add(1, SeqCst) > 0;
        eventually(|| step.action != Action::Sync || !held.load(SeqCst));
        fault.filter(|_| is_later)
    });
    first.send("SETBIT k 101 1\r\n");
    eventually(|| syncs.load(SeqCst) == 1);
    let mut writers = Vec::from_iter((0..20).map(|_| shelf.client()));
    for (offset, writer) in writers.iter_mut().enumerate() {
        writer.send(format!("SETBIT k {offset} 1\r\n"));
    }
    eventually(|| reader.info("cmdstat_setbit").starts_with("calls=22,"));
    reader.check("BITCOUNT k => :1");
    for socket in writers.iter().chain([&first]).map(|one| one.0.get_ref()) {
        socket.set_nonblocking(true).unwrap();
        assert!(
            socket.peek(&mut [0]).is_err(),
            "a reply came before its sync"
        );
        socket.set_nonblocking(false).unwrap();
    }
    is_held.store(false, SeqCst);
    assert_eq!(first.read().to_string(), ":0");
    (writers, syncs)
}

#[test]
fn clients_share_a_sync_and_reads_go_on_meanwhile() {
    let disk = SimDisk::new();
    let shelf = serve(&disk);
    let (mut writers, syncs) = write_behind_a_slow_sync(&shelf, &disk, None);
    (writers.iter_mut()).for_each(|writer| assert_eq!(writer.read().to_string(), ":0"));
    assert!(syncs.load(SeqCst) <= 3, "{syncs:?}");
    for seed in 0..8 {
        let db = on(disk.after_power_loss(seed)).open("db").unwrap();
        assert_eq!(db.count("k").unwrap(), 22);
    }
}

#[test]
fn a_shared_sync_that_fails_is_reported_to_every_client() {
    let disk = SimDisk::new();
    let shelf = serve(&disk);
    for mut writer in write_behind_a_slow_sync(&shelf, &disk, Some(Fault::Io)).0 {
        assert!(writer.read().to_string().starts_with("-UNKNOWN"));
    }
}

#[test]
fn a_failed_sync_acknowledges_nothing_and_reads_go_on() {
    let disk = SimDisk::new();
    let shelf = serve(&disk);
    shelf.client().check("SETBIT k 1 1 => :0");
    disk.intercept(|_, step| (step.action == Action::Sync).then_some(Fault::Io));
    shelf.client().check(
        "BITCOUNT k => :1
        SETBIT k 2 1 => -UNKNOWN this may or may not have taken effect...
        BITCOUNT k => -UNKNOWN ...",
    );
    let mut client = shelf.client();
    client.check(
        "SETBIT k 3 1 => -ERR writes are refused...
        PING => -MISCONF ...
        BITCOUNT k => :1",
    );
    assert_eq!(client.info("bitshelf_writes_refused"), "1");
    assert_eq!(client.info("aof_last_write_status"), "err");
}

#[test]
fn the_server_is_healthy_again_once_the_disk_is() {
    let disk = SimDisk::new();
    let options = Options::new().file_system(Arc::new(disk.clone()));
    let shelf = Shelf::serving(options.open("db").unwrap());
    let mut client = shelf.client();
    client.check("SETBIT k 1 1 => :0");
    disk.intercept(|_, step| (step.action == Action::Sync).then_some(Fault::Io));
    client.check("SETBIT k 2 1 => -UNKNOWN ...");
    client.check("PING => -MISCONF ...");

    // Nothing is written, as when a load balancer has taken the server out.
    disk.intercept(|_, _| None);
    assert!((0..6000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        client.ask("PING") == "+PONG" && client.info("aof_last_write_status") == "ok"
    }));
    client.check("SETBIT k 3 1 => :0\nGETBIT k 1 => :1");
}

#[test]
fn a_deadline_that_has_passed_only_by_a_wrong_clock_destroys_nothing() {
    const YEAR: u64 = 365 * 86_400;
    let ahead = Arc::new(AtomicU64::new(0));
    let seconds = Arc::clone(&ahead);
    let clock = move || SystemTime::now() + Duration::from_secs(seconds.load(SeqCst));
    let shelf = Shelf::with(Options::new().clock(clock), |config| config);
    let mut client = shelf.client();
    client.check("MSET a 1 b 1 => +OK");
    let soon = UNIX_EPOCH.elapsed().unwrap().as_secs() + YEAR / 2;
    ahead.store(YEAR, SeqCst);
    client.check(&format!(
        "EXPIREAT a {soon} => :1\nSET b 2 EXAT {soon} => +OK\nEXISTS a b => :0"
    ));
    ahead.store(0, SeqCst);
    client.check(r#"MGET a b => ["1" "2"]"#);
}
