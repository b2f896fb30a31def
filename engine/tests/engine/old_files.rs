//! Databases written by earlier versions, which must always open. Never rewrite one; a new format
//! adds its own with `cargo test -p bitshelf --test engine -- --ignored write_fixture`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bitshelf::testing::Action;
use bitshelf::{Cells, Db, Expr, Key, Options, Result, Rows, Space};

use crate::support::Rig;

const IDS: [&str; 4] = [
    "short",
    "0c9f3a52-7d1e-4b86-9a40-5e2f8c71d3b6",
    "10204510554222024",
    "too-long-for-a-cell@example.org",
];

fn fixture(format: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/format-{format}"))
}

fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

fn far_future() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 37)
}

/// One key of each chunk form and page encoding.
fn shapes() -> [(&'static str, Vec<u64>); 5] {
    [
        ("inline", vec![7, u64::MAX]),
        ("list", (0..300).map(|n| n * n * 1_000_003).collect()),
        ("arrays", (0..2000).map(|n| n * 101).collect()),
        ("bitsets", (0..70_000).filter(|n| n % 3 != 0).collect()),
        ("runs", (0..400_000).filter(|n| n / 500 % 2 == 0).collect()),
    ]
}

#[test]
#[ignore = "adds the fixture of a new format"]
fn write_fixture() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let db = Options::new().background(false).open(&dir)?;
    let target = fixture(db.stats()?.format_version);
    assert!(!target.exists(), "this format has its fixture");
    let write_shapes = |state: &str| {
        let mut shapes = shapes().into_iter();
        shapes.try_for_each(|(name, offsets)| {
            db.set_many(format!("{state} {name}"), &offsets).map(drop)
        })
    };
    write_shapes("cold")?;
    db.transaction(|tx| tx.set_ids("users", &IDS))?;
    db.transaction(|tx| tx.allot(&more_ids()))?;
    write_other_kinds(&db, "cold")?;
    write_rows(&db, "cold")?;
    db.compact(|_| {})?;
    write_shapes("warm")?;
    write_rows(&db, "warm")?;
    db.set(Key::in_space(Space(3), "elsewhere"), 3)?;
    db.transaction(|tx| tx.expire_at("warm runs", Some(far_future())))?;
    db.checkpoint()?;

    // Every operation, left in the log as by a killed writer.
    db.transaction(|tx| {
        tx.set_ids("users", &IDS)?;
        tx.use_ids("no users")?;
        tx.set_many("draft", &[1, 2, 3, 1 << 40])?;
        tx.clear("draft", 2)?;
        tx.flip_range("draft", 3..6)?;
        tx.set_words("draft", 1, &[0b101])?;
        tx.rename("draft", "logged")?;
        tx.write_bytes("text", 1, b"hello")?;
        tx.grow("text", 8)?;
        tx.copy("text", "copied")?;
        tx.delete("text")?;
        tx.expire_at("copied", Some(far_future()))?;
        let twice = Expr::at_least(2, ["logged", "warm bitsets", "cold inline"]);
        tx.store(
            "stored",
            ((twice ^ "cold inline") & Expr::range(..65) | Expr::range(..4)) - Expr::range(..1),
        )
    })?;
    write_other_kinds(&db, "logged")?;
    write_rows(&db, "logged")?;
    copy_files(dir.path(), &target);
    Ok(())
}

/// What format 3 stores in its own way: blocks of cells, and an index as pairs.
fn more_ids() -> Vec<String> {
    let numbers = (0..1_100u64).map(|n| (n * 7_919 % 10_007).to_string());
    numbers
        .chain((0..1_000).map(|n| format!("user-{n}")))
        .collect()
}

fn rows() -> Vec<(u64, i64)> {
    (0..1_500)
        .map(|n| (n * 7, n as i64 * 1_001 - 90_000))
        .collect()
}

fn fields(count: u32) -> Vec<(String, String)> {
    (0..count)
        .map(|n| (format!("field {n}"), format!("{}", n * n)))
        .collect()
}

/// What format 2 has added. It is in a space of its own, so that the rest is as in format 1.
fn write_other_kinds(db: &Db, state: &str) -> Result<()> {
    let key = |name| Key::in_space(Space(4), format!("{state} {name}"));
    db.transaction(|tx| {
        tx.set_values(key("values"), &rows())?;
        tx.clear_values(key("values"), &[0])?;
        tx.hash_set(key("short hash"), &fields(3))?;
        tx.hash_set(key("long hash"), &fields(600))?;
        tx.request_purge();
        Ok(())
    })
}

/// An offset, a time, an amount and a page.
type Visit = (u64, i64, i64, Option<String>);

fn visits() -> Vec<Visit> {
    let visit = |n: i64| {
        let amount = if n % 3 == 0 {
            Cells::MISSING
        } else {
            n * 50 - 999
        };
        let page = (n % 5 > 0).then(|| format!("/página/{}", n % 7));
        (n as u64 / 2 * 91, n * 1_000_000, amount, page)
    };
    (0..1_200).map(visit).collect()
}

/// What format 4 has added: rows in chunks that overlap, rows inline, and values that add up.
fn write_rows(db: &Db, state: &str) -> Result<()> {
    let key = |name| Key::in_space(Space(5), format!("{state} {name}"));
    let visits = visits();
    let texts = Vec::from_iter(visits.iter().map(|it| it.3.clone().unwrap_or_default()));
    let pages = (0..)
        .zip(&visits)
        .map(|(index, it)| it.3.as_ref().map_or(Cells::MISSING, |_| index));
    let amounts = visits.iter().map(|it| it.2).collect();
    let columns = [
        ("amount", amounts, None),
        ("page", pages.collect(), Some(texts.into())),
    ];
    let rows = Rows {
        offsets: visits.iter().map(|it| it.0).collect(),
        times: visits.iter().map(|it| it.1).collect(),
        columns: (columns.map(|(name, values, texts)| (name.into(), Cells { values, texts })))
            .into(),
    };
    db.transaction(|tx| {
        for first in 0..3 {
            tx.add_rows(
                key("rows"),
                &rows.pick(&Vec::from_iter((first..1_200).step_by(3))),
            )?;
        }
        tx.clear_rows(key("rows"), &[0])?;
        tx.add_rows(key("one row"), &rows.pick(&[0]))?;
        tx.add_values(key("added"), &[(7, 1)]).map(drop)
    })
}

#[test]
fn format_4_opens_whole() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    copy_files(&fixture(4), dir.path());
    for read_only in [true, false, false] {
        let view = Options::new().read_only(read_only).open(&dir)?.snapshot()?;
        for state in ["cold", "warm", "logged"] {
            let key = |name| Key::in_space(Space(5), format!("{state} {name}"));
            let rows = view.rows(key("rows"))?.read(0..=u64::MAX)?;
            let visit = |row: usize| {
                let (amount, page) = (
                    rows.columns["amount"].values[row],
                    rows.columns["page"].text(row),
                );
                (
                    rows.offsets[row],
                    rows.times[row],
                    amount,
                    page.map(String::from),
                )
            };
            assert!((0..rows.len()).map(visit).eq(visits().into_iter().skip(2)));
            assert_eq!(view.rows(key("one row"))?.read_at(&[0])?.times, [0]);
            assert!(view.info(key("added"))?.unwrap().adds_up);
        }
    }
    check_format_3(dir.path(), false)
}

#[test]
fn format_3_opens_whole() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    copy_files(&fixture(3), dir.path());
    check_format_3(dir.path(), true)
}

/// Before format 4, values that had been set still added up.
fn check_format_3(dir: &Path, set_values_add_up: bool) -> Result<()> {
    check_all_kinds(dir)?;
    let (view, ids) = (Db::open(dir)?.snapshot()?, more_ids());
    for name in ["cold values", "logged values"] {
        let info = view.info(Key::in_space(Space(4), name))?;
        assert_eq!(info.unwrap().adds_up, set_values_add_up);
    }
    let offsets = Vec::from_iter((IDS.len() as u64..).take(ids.len()));
    assert!(
        view.offsets_of(&ids)?
            .into_iter()
            .eq(offsets.iter().copied().map(Some))
    );
    assert!(
        view.ids_of(&offsets)?
            .into_iter()
            .eq(ids.into_iter().map(|id| Some(id.into_bytes())))
    );
    Ok(())
}

#[test]
fn format_2_opens_whole() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    copy_files(&fixture(2), dir.path());
    check_all_kinds(dir.path())
}

fn check_all_kinds(dir: &Path) -> Result<()> {
    for read_only in [true, false, false] {
        let db = Options::new().read_only(read_only).open(dir)?;
        let view = db.snapshot()?;
        for state in ["cold", "logged"] {
            let key = |name| Key::in_space(Space(4), format!("{state} {name}"));
            for (offset, value) in rows() {
                assert_eq!(
                    view.value(key("values"), offset)?,
                    (offset > 0).then_some(value)
                );
            }
            for (name, count) in [("short hash", 3), ("long hash", 600)] {
                let mut hash = view.hash(key(name))?;
                assert_eq!(hash.len(), u64::from(count));
                for (field, value) in fields(count) {
                    assert_eq!(hash.get(field)?, Some(value.into_bytes()));
                }
            }
        }
        check_contents(db)?;
    }
    Ok(())
}

#[test]
fn format_1_opens_whole() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    copy_files(&fixture(1), dir.path());
    let format = || fs::read_to_string(dir.path().join("FORMAT")).unwrap();
    check_contents(Db::open_read_only(&dir)?)?;
    assert_eq!(format(), "bitshelf format 1\n");
    // The first writer recovers it, and the second finds what the first wrote back.
    check_contents(Db::open(&dir)?)?;
    assert_eq!(format(), "bitshelf format 4\n");
    check_contents(Db::open(&dir)?)
}

#[test]
fn the_upgrade_from_format_1_survives_power_loss_at_every_step() -> Result<()> {
    let rig = Rig::default();
    let dir = rig.disk.dir(rig.path);
    dir.create()?;
    for file in fs::read_dir(fixture(1)).unwrap().map(Result::unwrap) {
        let copy = dir.open_empty(file.file_name().to_str().unwrap())?;
        copy.write_at(0, &fs::read(file.path()).unwrap())?;
        copy.sync()?;
    }
    dir.sync()?;
    let (keep, disks) = std::sync::mpsc::channel();
    rig.disk.intercept(move |disk, step| {
        let is_page =
            step.action == Action::Write && step.path.to_string_lossy().contains("pages.");
        if step.action.changes_disk() && !is_page {
            keep.send(disk.after_kill()).unwrap();
        }
        None
    });
    rig.open()?.compact(|_| {})?;
    rig.disk.stop_intercepting();
    for (luck, disk) in (0..).zip(disks) {
        check_contents(rig.on(disk.after_power_loss(luck % 3 * luck)).open()?)?;
    }
    Ok(())
}

fn check_contents(db: Db) -> Result<()> {
    assert!(db.verify()?.problems.is_empty());
    let view = db.snapshot()?;
    let list = |key: &str| view.iter(key)?.collect::<Result<Vec<_>>>();
    for (name, offsets) in shapes() {
        assert!(list(&format!("cold {name}"))? == offsets, "cold {name}");
        assert!(list(&format!("warm {name}"))? == offsets, "warm {name}");
    }
    assert_eq!(view.keys(Space::MAIN, "*").count(), 15);
    assert!(view.get(Key::in_space(Space(3), "elsewhere"), 3)?);
    assert_eq!(list("logged")?, [1, 4, 5, 64, 66, 1 << 40]);
    assert_eq!(list("stored")?, [1, 2, 3, 4, 5, 64]);

    let mut text = [9; 8];
    view.read_bytes("copied", 0, &mut text)?;
    assert_eq!(
        (&text, view.info("copied")?.unwrap().byte_len),
        (b"\0hello\0\0", 8)
    );
    for key in ["warm runs", "copied"] {
        assert_eq!(view.info(key)?.unwrap().expires_at, Some(far_future()));
    }
    assert_eq!(view.offsets_of(&IDS)?, [0, 1, 2, 3].map(Some));
    assert_eq!(view.ids_of(&list("users")?)?, IDS.map(|id| Some(id.into())));
    assert!(view.info("no users")?.unwrap().is_mapped());
    if db.check_writable().is_ok() {
        // The first ids to be allotted rearrange the dictionary of an older format.
        assert_eq!(db.transaction(|tx| tx.allot(&IDS))?, [0, 1, 2, 3]);
    }
    db.close()
}
