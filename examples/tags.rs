//! The tag index of a photo library: search, counts for a sidebar, pages by date, and deletion.

use bitshelf::{Db, Expr, Key, Options, Order, Result, Space, Transaction, Values};

/// When each photo was taken, in seconds. An offset is a photo's number.
const TAKEN: &str = "taken";

/// A tag may be any text, since a key is never parsed.
fn tag(name: &str) -> Key {
    Key::new(format!("tag:{name}"))
}

fn add_photo(tx: &mut Transaction, photo: u64, taken: i64, tags: &[&str]) -> Result<()> {
    tx.set_value(TAKEN, photo, taken)?;
    (tags.iter()).try_for_each(|name| tx.set(tag(name), photo).map(drop))
}

/// Takes a photo out of every tag, and takes away its date.
fn delete_photo(db: &Db, photo: u64) -> Result<u64> {
    db.transaction(|tx| tx.clear_in(Space::MAIN, "*", &[photo]))
}

fn main() -> Result<()> {
    let dir = tempfile::tempdir().expect("a scratch directory");
    let db = Options::new().cache_size(8 << 20).open(&dir)?;
    let names = ["beach", "dog", "Tom & Jerry", "private", "sunset"];
    db.transaction(|tx| {
        (0..20_000).try_for_each(|photo| {
            let tags = names.into_iter().zip([2, 3, 5, 7, 11]);
            let tags = tags.filter_map(|(name, every)| (photo % every == 0).then_some(name));
            let taken = 1_700_000_000 + (photo as i64 * 7919) % 100_000;
            add_photo(tx, photo, taken, &Vec::from_iter(tags))
        })
    })?;

    // One snapshot keeps the count, the sidebar and the pages in agreement while photos are added.
    let view = db.snapshot()?;
    let search = (Expr::key(tag("beach")) & tag("Tom & Jerry")) - tag("private");
    let found = view.count(&search)?;
    println!("{found} photos");
    for (key, count) in view.facets(&search, Space::MAIN, "tag:*", 4)? {
        println!("  {key} ({count})");
    }

    let (dates, mut seen, mut after) = (Values::from(TAKEN).only(&search), 0, None);
    loop {
        let page = view.page_of_values(&dates, Order::Descending, after, 500)?;
        let Some((newest, _)) = page.first() else {
            break;
        };
        println!("a page of {}, from photo {newest}", page.len());
        (seen, after) = (seen + page.len() as u64, page.last().copied());
    }
    assert_eq!(seen, found);
    drop(view);

    println!("photo 30 was in {} keys", delete_photo(&db, 30)?);
    assert_eq!(db.count(search)?, found - 1);
    db.close()
}
