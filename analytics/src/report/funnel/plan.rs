//! Lays out the inputs of a funnel's scan.

use std::collections::{BTreeMap, BTreeSet};

use bitshelf::Expr;

use crate::Result;
use crate::calendar::{Day, Span};
use crate::report::check_limit;
use crate::report::selection::Events;
use crate::store::History;

/// The most ways in which one step may compete with earlier ones for the events of a day.
const MOST_CLASHES: usize = 64;

pub(super) struct Plan {
    pub steps: usize,
    pub window: i32,
    /// The last day that has both ended and been loaded.
    pub settled: Day,
    /// The days with users, oldest first.
    pub days: Vec<DayPlan>,
}

pub(super) struct DayPlan {
    pub day: Day,
    /// Each step that anyone could take on this day, in order.
    pub steps: Vec<StepPlan>,
}

pub(super) struct StepPlan {
    pub step: usize,
    pub input: usize,
    /// Earlier steps. Whoever took one today may take this step too only if they are in its input.
    pub clashes: Vec<(usize, Option<usize>)>,
}

impl DayPlan {
    /// The input of those who can enter the funnel on this day.
    pub fn entrants(&self) -> Option<usize> {
        let first = self.steps.first().filter(|first| first.step == 0)?;
        Some(first.input)
    }
}

/// Several steps that are taken on one day need as many different events.
struct Clash<'a> {
    earliest: usize,
    steps: usize,
    /// The events that could serve any of those steps.
    events: Vec<&'a History>,
}

impl Plan {
    pub fn new(
        steps: &[&Events],
        range: Span,
        window: i32,
        settled: Day,
    ) -> Result<(Plan, Vec<Expr>)> {
        let mut inputs = Vec::new();
        let mut add = |input| {
            inputs.push(input);
            inputs.len() - 1
        };
        let mut days: BTreeMap<Day, Vec<StepPlan>> = BTreeMap::new();
        for (step, events) in steps.iter().enumerate() {
            let last = if step == 0 {
                range.last
            } else {
                range.last + window
            };
            let clashes = clashes(&steps[..=step])?;
            for (day, users) in events.days_in(Span::new(range.first, last))? {
                let input = add(users);
                let clashes = clashes
                    .iter()
                    .map(|clash| (clash.earliest, clash.enough(day).map(&mut add)));
                let clashes = clashes.collect();
                days.entry(day).or_default().push(StepPlan {
                    step,
                    input,
                    clashes,
                });
            }
        }
        let days = days.into_iter().map(|(day, steps)| DayPlan { day, steps });
        let plan = Plan {
            steps: steps.len(),
            window,
            settled,
            days: days.collect(),
        };
        Ok((plan, inputs))
    }
}

impl Clash<'_> {
    /// Those who did enough of the events on `day`, if anyone can have.
    fn enough(&self, day: Day) -> Option<Expr> {
        let days = self
            .events
            .iter()
            .flat_map(|event| event.kept_in(Span::day(day)));
        let keys: Vec<_> = days.map(|day| &day.key).collect();
        (keys.len() >= self.steps).then(|| Expr::at_least(self.steps, keys))
    }
}

/// The clashes of the last of `steps` with those before it.
///
/// By Hall's theorem, steps can each have an event of their own exactly if every set of them has as
/// many events between them as it has steps. Only sets linked by shared events need checking, and
/// of those with the same events only the largest.
fn clashes<'a>(steps: &[&'a Events]) -> Result<Vec<Clash<'a>>> {
    let names = |events: &'a Events| -> BTreeSet<&'a str> {
        events
            .0
            .iter()
            .map(|history| history.event.as_str())
            .collect()
    };
    let (earlier, own) = (&steps[..steps.len() - 1], names(steps[steps.len() - 1]));
    let mut linked = own.clone();
    for _ in earlier {
        for other in earlier.iter().map(|events| names(events)) {
            if !other.is_disjoint(&linked) {
                linked.extend(other);
            }
        }
    }
    let histories = steps.iter().flat_map(|events| &events.0);
    let histories: BTreeMap<&str, &History> = histories.map(|h| (h.event.as_str(), h)).collect();

    let (mut largest, mut clashes) = (BTreeMap::from([(own, 1)]), Vec::new());
    for (earliest, other) in earlier.iter().map(|events| names(events)).enumerate().rev() {
        if other.is_disjoint(&linked) {
            continue;
        }
        let mut is_impossible = false;
        for (events, steps) in largest.clone() {
            let (events, steps) = (&events | &other, steps + 1);
            is_impossible |= steps > events.len();
            if largest.get(&events).is_none_or(|known| *known < steps) {
                clashes.push(Clash {
                    earliest,
                    steps,
                    events: events.iter().map(|name| histories[name]).collect(),
                });
                largest.insert(events, steps);
            }
        }
        let what = "the number of ways in which a funnel's steps share events";
        check_limit(what, clashes.len(), MOST_CLASHES)?;
        // Nobody takes all steps from here on in one day, so earlier ones cannot matter.
        if is_impossible {
            break;
        }
    }
    Ok(clashes)
}
