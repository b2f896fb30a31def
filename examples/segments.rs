//! Audience segments: size them, see how they overlap, freeze a campaign's audience with a
//! control group, and hand it to another system.
//!
//! `cargo run --example segments`

use std::fs::File;

use bitshelf::{Db, Expr, Format};

const CUSTOMERS: u32 = 100_000;
const SEGMENTS: [(&str, f64); 5] = [
    ("country:de", 0.3),
    ("country:fr", 0.2),
    ("plan:pro", 0.15),
    ("opened-mail", 0.4),
    ("unsubscribed", 0.05),
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let db = Db::open(directory.path().join("segments.db"))?;

    // Readers see all of these segments or none of them.
    let mut tx = db.begin()?;
    let mut rng = fastrand::Rng::with_seed(1);
    for (segment, share) in SEGMENTS {
        let members = (0..CUSTOMERS).filter(|_| rng.f64() < share);
        let addresses: Vec<_> = members
            .map(|n| format!("customer{n}@example.com"))
            .collect();
        tx.set_ids(segment, &addresses)?;
    }
    tx.commit()?;

    let names = SEGMENTS.map(|(name, _)| name);
    let overlaps = db.snapshot()?.pairwise(&names.map(Expr::key))?;
    println!(
        "{:14}{}",
        "",
        names.map(|name| format!("{name:>14}")).concat()
    );
    for (name, row) in names.iter().zip(overlaps) {
        let cells: String = row.iter().map(|count| format!("{count:>14}")).collect();
        println!("{name:14}{cells}");
    }

    let target = Expr::parse("any(country:*) & opened-mail - plan:pro - unsubscribed")?;
    let size = db.transaction(|tx| {
        let control = tx.sample(&target, 1000, 1)?;
        tx.use_ids("upsell:control")?;
        tx.set_many("upsell:control", &control)?;
        tx.store("upsell:audience", target - Expr::key("upsell:control"))
    })?;
    println!("\n{size} customers get the offer, among them:");

    let snapshot = db.snapshot()?;
    let page: Vec<u64> = snapshot
        .iter("upsell:audience")?
        .take(3)
        .collect::<Result<_, _>>()?;
    for address in snapshot.ids_of(&page)?.into_iter().flatten() {
        println!("  {}", String::from_utf8_lossy(&address));
    }

    let path = directory.path().join("audience.roaring");
    snapshot.export("upsell:audience", Format::Roaring32, File::create(&path)?)?;
    println!(
        "Their offsets take {} bytes as portable Roaring",
        path.metadata()?.len()
    );
    Ok(db.close()?)
}
