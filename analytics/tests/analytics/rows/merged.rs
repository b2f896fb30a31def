//! Rows that were recorded on several devices, and merged.

use bitshelf_analytics::{IdMode, Import, ImportMode, Merge, MergeSource, Policy, Setup};
use fastrand::Rng;

use super::{DAYS, EVENTS, Row, log, questions, track, with_columns};
use crate::shelf::Shelf;

fn devices(seed: u64) -> [Shelf; 3] {
    let ids = Some([IdMode::Mapped, IdMode::Direct][seed as usize % 2]);
    [(); 3].map(|()| {
        let device = Shelf::new();
        device.set_up(Setup { zone: None, ids }).unwrap();
        device
    })
}

fn merge(office: &Shelf, devices: &[Shelf], seed: u64) {
    let merge = Merge {
        memory: [64, 1 << 26][seed as usize / 2 % 2],
        ..Merge::default()
    };
    let source = |(number, device): (u8, &Shelf)| MergeSource::open(&device.db, number.to_string());
    merge
        .run(&office.db, (0..).zip(devices).map(source))
        .unwrap();
}

/// Each device's amounts have another number of decimal places.
fn record(devices: &[Shelf], rng: &mut Rng, count: usize, days: std::ops::Range<i32>) -> Vec<Row> {
    let mut all = Vec::new();
    for (device, unit) in devices.iter().zip([1000, 1, 10]) {
        let rows = Vec::from_iter((0..count).map(|_| Row::random(rng, days.clone(), unit)));
        let import = Import {
            mode: ImportMode::Append,
            ..with_columns()
        };
        device.import(&import, log(&rows)).unwrap();
        all.extend(rows);
    }
    all
}

fn keep(shelf: &Shelf, totals: bool) {
    let policy = Policy {
        keep_days: Some(40),
        totals,
        buckets: None,
    };
    EVENTS.iter().for_each(|event| shelf.keep(event, policy));
}

#[test]
fn merging_again_and_again_equals_one_log() {
    for seed in 0..4 {
        let (office, devices, mut rng) = (Shelf::new(), devices(seed), Rng::with_seed(seed));
        let mut all = record(&devices, &mut rng, 120, 0..DAYS);
        merge(&office, &devices, seed);
        questions::ask(&office, &mut rng, &all);

        let own = Vec::from_iter((0..30).map(|_| Row::random(&mut rng, 0..DAYS, 1)));
        track(&office, &own);
        all.extend(own);
        all.extend(record(&devices, &mut rng, 40, 20..DAYS));
        merge(&office, &devices, seed);
        questions::ask(&office, &mut rng, &all);

        // The devices drop what has been merged, and the office keeps it.
        devices.iter().for_each(|device| keep(device, seed < 2));
        all.extend(record(&devices, &mut rng, 20, DAYS - 20..DAYS));
        merge(&office, &devices, seed);
        questions::ask(&office, &mut rng, &all);

        // The office drops days that the devices still have.
        let shorter = Policy {
            keep_days: Some(10),
            totals: true,
            buckets: None,
        };
        EVENTS.iter().for_each(|event| office.keep(event, shorter));
        all.extend(record(&devices, &mut rng, 20, DAYS - 5..DAYS));
        merge(&office, &devices, seed);
        questions::ask_of_archive(&office, &mut rng, &all, true);
    }
}

#[test]
fn the_totals_of_days_that_were_dropped_first_come_once() {
    for seed in 0..4 {
        let (office, devices, mut rng) = (Shelf::new(), devices(seed), Rng::with_seed(seed));
        let (all, has_totals) = (record(&devices, &mut rng, 120, 0..DAYS), seed < 2);
        devices[..2]
            .iter()
            .for_each(|device| keep(device, has_totals));
        for _ in 0..2 {
            merge(&office, &devices, seed);
            questions::ask_of_archive(&office, &mut rng, &all, has_totals);
        }
    }
}
