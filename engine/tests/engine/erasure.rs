//! Erasing and joining users, against a model of who has what in each key.

use std::collections::BTreeMap;
use std::time::Duration;

use bitshelf::{Error, Expr, Field, IdMode, Key, Overflow, PerUser, Remap, Result, Space, View};

use crate::support::{Rig, for_seeds, verify};

const DIRECT: PerUser = PerUser::bit(IdMode::Direct);

/// For each key, its counters' width and each user's value. A set has counters of one bit.
type Model = BTreeMap<Key, (u32, BTreeMap<u64, u64>)>;

fn read(view: &View) -> Result<Model> {
    let mut model = Model::new();
    for listed in view.keys(Space::MAIN, "*").chain(view.keys(Space(7), "*")) {
        let (key, info) = listed?;
        let (bits, mut users) = (info.per_user.unwrap().bits(), BTreeMap::new());
        for offset in view.iter(&key)? {
            let (offset, bits) = (offset?, u64::from(bits));
            *users.entry(offset / bits).or_default() |= 1 << (bits - 1 - offset % bits);
        }
        model.insert(key, (bits, users));
    }
    Ok(model)
}

fn remap(model: &mut Model, targets: &BTreeMap<u64, Option<u64>>) {
    model.retain(|_, (bits, users)| {
        let was_empty = users.is_empty();
        let taken: Vec<_> = users
            .extract_if(.., |user, _| targets.contains_key(user))
            .collect();
        for (source, value) in taken {
            if let Some(target) = targets[&source] {
                users.entry(target).or_insert(value);
            }
        }
        *bits > 1 || was_empty || !users.is_empty()
    });
}

#[test]
fn remapping_agrees_with_the_model() {
    for_seeds(24, |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let rig = Rig {
            cache_size: [64 << 10, 64 << 20][seed as usize % 2],
            ..Rig::default()
        };
        let (db, end) = (rig.open()?, [50, 20_000, 1 << 40][seed as usize % 3]);
        let pool: Vec<u64> = (0..3_000).map(|_| rng.u64(..end)).collect();
        let mut some = |most: usize| -> Vec<u64> {
            let len = rng.usize(..most) >> rng.u8(..12);
            (0..len).map(|_| pool[rng.usize(..pool.len())]).collect()
        };
        let mut tx = db.begin()?;
        for index in 0..300 {
            let key = Key::in_space(Space(index as u8 % 2 * 7), format!("set:{index}"));
            tx.declare(&key, DIRECT)?;
            tx.set_many(&key, &some(2_000))?;
        }
        for field in [Field::unsigned(6)?, Field::signed(64)?] {
            let key = Key::new(format!("counters:{}", field.bits()));
            for user in some(2_000) {
                let (place, value) = (field.offset_of(user)?, fastrand::i64(..));
                tx.set_field(&key, field, place, value, Overflow::Wrap)?;
            }
            tx.declare(&key, field.per_user(IdMode::Direct))?;
        }
        tx.commit()?;

        let mut model = read(&*db.snapshot()?)?;
        for round in 0..6 {
            let (mut tx, sources) = (db.begin()?, some(4_000));
            let mut targets: BTreeMap<_, _> = sources.iter().map(|it| (*it, None)).collect();
            if round % 3 == 0 {
                targets = (sources.iter().zip(some(4_000)))
                    .map(|(from, to)| (*from, Some(to)))
                    .collect();
                targets.retain(|from, to| Some(*from) != *to);
                let moves: Vec<_> = targets.iter().map(|(a, b)| (*a, b.unwrap())).collect();
                tx.remap(IdMode::Direct, Remap::Move(&moves))?;
            } else if round % 3 == 1 {
                tx.set_many("who", &sources)?;
                tx.remap(IdMode::Direct, Remap::Remove("who".into()))?;
                tx.delete("who")?;
            } else {
                let is_known = |user: &&u64| model.values().any(|it| it.1.contains_key(user));
                let known = targets.keys().filter(is_known).count() as u64;
                assert_eq!(
                    tx.forget_many(sources.iter().map(u64::to_string))?.known,
                    known
                );
            }
            tx.commit()?;
            remap(&mut model, &targets);
            assert!(
                read(&*rig.open_read_only()?.snapshot()?)? == model,
                "round {round}"
            );
        }
        verify(&db)
    });
}

#[test]
fn each_kind_of_key_loses_only_its_own_user() -> Result<()> {
    let db = Rig::default().open()?;
    let mut tx = db.begin()?;
    tx.set_ids("mapped", &["1", "0"])?;
    tx.declare("direct", DIRECT)?;
    for key in ["direct", "undeclared"] {
        tx.set_many(key, &[0, 1])?;
    }
    let forgotten = tx.forget_many(["1", "1", "7"])?;
    assert_eq!(forgotten.known, 1);
    assert_eq!(forgotten.keys.first_undeclared, ["undeclared".into()]);
    assert_eq!(tx.get_many("mapped", &[0, 1])?, [false, true]);
    assert_eq!(tx.get_many("direct", &[0, 1])?, [true, false]);
    assert_eq!(tx.count("undeclared")?, 2);
    Ok(())
}

#[test]
fn an_expired_key_does_not_bring_a_user_back() -> Result<()> {
    let rig = Rig::default();
    let db = rig.open()?;
    let earlier = rig.on(rig.disk.clone());
    db.transaction(|tx| {
        tx.set_ids("offer", &["ada", "bo"])?;
        tx.set_ids("email:ada@example.org", &["ada"])?;
        for key in ["offer", "email:ada@example.org"] {
            tx.expire_at(key, Some(rig.clock.now() + Duration::from_secs(60)))?;
        }
        Ok::<_, Error>(())
    })?;
    rig.clock.advance(61);
    db.transaction(|tx| tx.forget("ada"))?;

    let view = earlier.open_read_only()?.snapshot()?;
    assert_eq!(view.get_many("offer", &[0, 1])?, [false, true]);
    assert_eq!(view.info("email:ada@example.org")?, None);
    Ok(())
}

#[test]
fn a_late_declaration_erases_those_forgotten_before() -> Result<()> {
    let (db, streak) = (Rig::default().open()?, Field::unsigned(6)?);
    let mut tx = db.begin()?;
    for user in tx.allot(&["ada", "bo"])? {
        tx.set("flags", user)?;
        tx.set_field("streaks", streak, user * 6, 33, Overflow::Fail)?;
    }
    assert_eq!(tx.forget_many(["ada"])?.keys.undeclared_keys, 2);
    tx.declare("flags", PerUser::bit(IdMode::Mapped))?;
    tx.declare("streaks", streak.per_user(IdMode::Mapped))?;
    assert_eq!(tx.get_many("flags", &[0, 1])?, [false, true]);
    assert_eq!(tx.field("streaks", streak, 0)?, 0);
    assert_eq!(tx.field("streaks", streak, 6)?, 33);
    Ok(())
}

#[test]
fn what_is_made_of_users_is_erased_with_them() -> Result<()> {
    let (rig, streak) = (Rig::default(), Field::unsigned(6)?);
    let db = rig.open()?;
    db.transaction(|tx| {
        tx.set_ids("paid", &["ada", "bo"])?;
        tx.store("stored", Expr::key("paid") & Expr::range(..9))?;
        tx.copy("paid", "copied")?;
        tx.increment_fields("streaks", streak, "paid", 3, Overflow::Fail)?;
        tx.store("old streaks", "streaks")
    })?;
    // The declarations come from the log here.
    let logged = read(&*rig.open_read_only()?.snapshot()?)?;
    assert_eq!(logged.len(), 5);
    db.transaction(|tx| tx.forget("ada"))?;
    for (key, (_, users)) in read(&*db.snapshot()?)? {
        assert_eq!(Vec::from_iter(users.into_keys()), [1], "{key}");
    }
    Ok(())
}

#[test]
fn ids_and_raw_offsets_do_not_mix() -> Result<()> {
    let db = Rig::default().open()?;
    let mut tx = db.begin()?;
    tx.set_ids("paid", &["7"])?;
    tx.set("staff", 7)?;
    tx.grow("empty", 1)?;
    let (paid, both) = (Expr::key("paid"), ["paid".into(), "staff".into()]);
    let refusals = [
        tx.count(paid.clone() - "staff").err(),
        tx.count(Expr::glob("*")).err(),
        tx.iter(paid.clone() | "staff").err(),
        tx.pairwise(&both).err(),
        tx.histogram(&both).err(),
        tx.store("result", paid.clone() & "staff").err(),
    ];
    for refusal in refusals {
        assert!(
            refusal
                .unwrap()
                .to_string()
                .contains("staff holds raw offsets")
        );
    }
    assert_eq!(tx.count(paid - "empty")?, 1);
    tx.commit()
}

#[test]
fn a_running_program_purges_on_closing_or_within_the_hour_after_a_crash() -> Result<()> {
    let rig = Rig::default();
    let is_stored = |rig: &Rig| {
        let holds = |file: &Vec<u8>| file.windows(15).any(|it| it == b"ada@example.org");
        rig.files().values().any(holds)
    };
    let db = rig.open()?;
    db.transaction(|tx| tx.set_ids("email:ada@example.org", &["ada@example.org"]))?;
    db.transaction(|tx| tx.forget("ada@example.org"))?;
    let killed = rig.on(rig.disk.after_kill());
    assert!(is_stored(&rig));
    drop(db);
    assert!(!is_stored(&rig));

    let db = killed.open()?;
    assert!(is_stored(&killed));
    for _ in 0..12 {
        killed.clock.advance(300);
        db.maintain(Duration::from_secs(60))?;
    }
    assert!(!is_stored(&killed));
    Ok(())
}

/// Writes slip in between the survey and the transaction, since another transaction is open meanwhile.
#[test]
fn a_survey_misses_no_key_that_is_written_after_it() -> Result<()> {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    /// Tells when the survey has its snapshot, which is before it reads the ids.
    struct Watched<'a>(&'a AtomicBool);
    impl AsRef<[u8]> for Watched<'_> {
        fn as_ref(&self) -> &[u8] {
            self.0.store(true, SeqCst);
            b"ada"
        }
    }

    for is_checkpointed in [false, true] {
        let db = bitshelf::Db::open_in_memory()?;
        db.transaction(|tx| {
            (0..3000).try_for_each(|n| tx.set_ids(format!("k{n:04}"), &["bo"]).map(drop))?;
            tx.join_ids(&[("phone", "ada")])?;
            tx.set_ids("k0007", &["ada"])?;
            tx.set_ids("moved", &["ada"])?;
            tx.set_many("later", &[0, 1])?;
            tx.set("seats", 0)
        })?;
        db.checkpoint()?;
        let (mut tx, has_snapshot) = (db.begin()?, AtomicBool::new(false));
        let forgotten = std::thread::scope(|scope| {
            let forget =
                || db.transaction_for(&[Watched(&has_snapshot)], |tx| tx.forget_many(["ada"]));
            let eraser = scope.spawn(forget);
            while !has_snapshot.load(SeqCst) {
                std::thread::yield_now();
            }
            tx.set_ids("k2500", &["ada"])?;
            tx.rename("moved", "k1000x")?;
            tx.declare("later", PerUser::bit(IdMode::Mapped))?;
            tx.set("tables", 0)?;
            if is_checkpointed {
                // A transaction that moves users commits by writing a checkpoint.
                tx.set_ids("k0001", &["tablet"])?;
                tx.join_ids(&[("tablet", "bo")])?;
            }
            tx.commit()?;
            eraser.join().unwrap()
        })?;
        let changed = ["k0007", "k1000x", "k2500", "later"].map(Key::new);
        assert_eq!(forgotten.keys.changed(), Some(&changed[..]));
        assert_eq!(forgotten.keys.undeclared_keys, 2);
        assert_eq!(
            forgotten.keys.first_undeclared,
            ["seats", "tables"].map(Key::new)
        );
    }
    Ok(())
}
