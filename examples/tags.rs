//! The tag index of a photo library: search, counts for a sidebar, pages by date, and deletion.
//! docs/guides/app.md walks through it.
//!
//! `cargo run --example tags`

use bitshelf::{Db, Expr, Key, Order, Result, Space, Values};

/// Each photo's number, the day on which it was taken, and its tags.
const PHOTOS: [(u64, i64, &[&str]); 4] = [
    (16, 20250704, &["beach", "sunset"]),
    (17, 20250702, &["beach", "Tom & Jerry"]),
    (18, 20250703, &["beach", "private"]),
    (19, 20250801, &["beach", "sunset"]),
];

fn main() -> Result<()> {
    let folder = tempfile::tempdir().expect("a scratch directory");

    let db = Db::open(&folder)?;
    let tag = |name: &str| Key::new(format!("tag:{name}"));

    let mut tx = db.begin()?;
    for (photo, day, tags) in PHOTOS {
        tx.set_value("taken", photo, day)?;
        for name in tags {
            tx.set(tag(name), photo)?;
        }
    }
    tx.commit()?;

    let snapshot = db.snapshot()?;
    let search = Expr::key(tag("beach")) - tag("private");
    println!("{} photos", snapshot.count(&search)?);
    for (key, count) in snapshot.facets(&search, Space::MAIN, "tag:*", 10)? {
        println!("{count} in {key}");
    }

    let dates = Values::from("taken").only(&search);
    let mut after = None;
    loop {
        let page = snapshot.page_of_values(&dates, Order::Descending, after, 2)?;
        let Some(&last) = page.last() else { break };
        println!("page: {page:?}");
        after = Some(last);
    }
    drop(snapshot);

    db.transaction(|tx| tx.clear_in(Space::MAIN, "*", &[17]))?;
    println!("{} photos after deleting one", db.count(&search)?);
    db.close()
}
