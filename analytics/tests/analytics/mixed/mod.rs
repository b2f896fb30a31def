//! Random sequences of every operation on four databases, against plain lists of rows.
//!
//! After each step, every report equals the lists' or is refused. `SEEDS=0..10000` runs the long form.
//! A failure is shrunk to the steps that it needs.

mod ask;
mod books;
mod happenings;
mod step;
mod world;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ask::Tally;
use step::{Mix, Step};
use world::World;

const STEPS: usize = 30;

fn seeds(quick: Range<u64>) -> Range<u64> {
    std::env::var("SEEDS").map_or(quick, |seeds| {
        let (first, end) = seeds.split_once("..").unwrap();
        first.parse().unwrap()..end.parse().unwrap()
    })
}

fn play(seed: u64, mix: Mix, steps: &[Step]) -> Result<Tally, String> {
    let play = || {
        let mut world = World::new(seed, mix);
        steps.iter().try_for_each(|step| world.take(step))?;
        Ok(world.tally)
    };
    catch_unwind(AssertUnwindSafe(play)).unwrap_or_else(|_| Err("it panicked".into()))
}

fn shrunk(seed: u64, mix: Mix, mut steps: Vec<Step>, mut fault: String) -> String {
    for place in (0..steps.len()).rev() {
        let step = steps.remove(place);
        match play(seed, mix, &steps) {
            Ok(_) => steps.insert(place, step),
            Err(still) => fault = still,
        }
    }
    let steps = String::from_iter(steps.iter().map(|step| format!("\n  {step:?}")));
    format!("seed {seed}: {fault}{steps}")
}

fn run(mix: Mix, quick: Range<u64>) -> Tally {
    let mut all = Tally::default();
    let faults = seeds(quick).filter_map(|seed| {
        let steps = Step::random(seed, mix, STEPS);
        let outcome = play(seed, mix, &steps).map(|tally| all.add(&tally));
        outcome.err().map(|fault| shrunk(seed, mix, steps, fault))
    });
    let faults = Vec::from_iter(faults.take(5));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    println!("{mix:?}: {all:?}");
    all
}

#[test]
fn every_report_is_right_or_refused() {
    let tally = run(Mix::Everything, 0..40);
    assert!(tally.answered > tally.refused.values().sum(), "{tally:?}");
}

/// In these stories, a restored database is merged both directly and through another.
#[test]
fn a_restore_that_arrives_by_two_ways_is_followed() {
    for seed in [83, 4411] {
        let steps = Step::random(seed, Mix::Everything, STEPS);
        play(seed, Mix::Everything, &steps).unwrap();
    }
}

#[test]
fn rows_of_a_device_go_when_a_source_joins_it_to_a_forgotten_user() {
    let (seed, mix) = (3813, Mix::Ordinary);
    play(seed, mix, &Step::random(seed, mix, STEPS)).unwrap();
}

#[test]
fn a_daily_job_is_never_refused() {
    let tally = run(Mix::Ordinary, 0..15);
    assert!(tally.answered > 0 && tally.refused.is_empty(), "{tally:?}");
}
