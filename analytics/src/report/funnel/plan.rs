//! Lays out the inputs of a funnel's scan.

use std::collections::{BTreeMap, BTreeSet};

use bitshelf::Expr;

use crate::Result;
use crate::calendar::{Day, Span};
use crate::error::check_limit;
use crate::report::selection::Events;
use crate::store::rows::Filter;
use crate::store::{History, keys};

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

/// Several steps that are taken on one day need as many rows that are surely different.
struct Clash<'a> {
    earliest: usize,
    steps: usize,
    /// What could serve any of those steps, by kind.
    kinds: BTreeMap<Kind<'a>, Vec<&'a History>>,
}

/// Rows of two kinds are never the same row. A kind is an event, with the values of a property if
/// all steps filter that event by the same one.
type Kind<'a> = (&'a str, Option<&'a Filter>);

/// One of the histories that a step reads.
type StepInput<'a> = (Kind<'a>, Option<&'a Filter>);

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
                let clash_on_day =
                    |clash: &Clash| Ok((clash.earliest, clash.enough(day)?.map(&mut add)));
                let clashes = clashes.iter().map(clash_on_day).collect::<Result<_>>()?;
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
    /// Those who have rows of enough kinds on `day`, if anyone can have.
    fn enough(&self, day: Day) -> Result<Option<Expr>> {
        let mut kinds = Vec::new();
        for histories in self.kinds.values() {
            let mut users = Vec::new();
            for history in histories {
                users.extend(
                    history
                        .users_by_day(Span::day(day))?
                        .into_iter()
                        .map(|(_, users)| users),
                );
            }
            kinds.extend((!users.is_empty()).then(|| keys::union(users)));
        }
        Ok((kinds.len() >= self.steps).then(|| Expr::at_least(self.steps, kinds)))
    }
}

/// What each step reads.
fn sources<'a>(steps: &[&'a Events]) -> Vec<BTreeMap<StepInput<'a>, &'a History>> {
    let mut columns: BTreeMap<&str, BTreeSet<Option<Vec<&str>>>> = BTreeMap::new();
    for history in steps.iter().flat_map(|events| &events.0) {
        let narrowed = history.narrowed.as_ref();
        let own = narrowed.and_then(|it| it.filter.pinned_columns(it.rows.kept.as_ref()?));
        columns.entry(&history.event).or_default().insert(own);
    }
    let source = |history: &'a History| {
        let (event, filter) = (
            &*history.event,
            history.narrowed.as_ref().map(|it| &it.filter),
        );
        let are_apart = columns[event].len() == 1 && !columns[event].contains(&None);
        (((event, filter.filter(|_| are_apart)), filter), history)
    };
    Vec::from_iter(
        steps
            .iter()
            .map(|events| events.0.iter().map(source).collect()),
    )
}

/// The clashes of the last of `steps` with those before it.
///
/// By Hall's theorem, steps can each have a kind of their own exactly if every set of them has as
/// many kinds between them as it has steps. Only sets linked by shared kinds need checking, and
/// of those with the same sources only the largest.
fn clashes<'a>(steps: &[&'a Events]) -> Result<Vec<Clash<'a>>> {
    let each = sources(steps);
    let histories: BTreeMap<StepInput, &History> =
        each.iter().flatten().map(|(a, b)| (*a, *b)).collect();
    let mut earlier = Vec::from_iter(
        each.into_iter()
            .map(|step| BTreeSet::from_iter(step.into_keys())),
    );
    let own = earlier.pop().unwrap_or_default();
    let kinds =
        |sources: &BTreeSet<StepInput<'a>>| BTreeSet::from_iter(sources.iter().map(|it| it.0));
    let mut linked = kinds(&own);
    for _ in &earlier {
        for other in earlier.iter().map(kinds) {
            if !other.is_disjoint(&linked) {
                linked.extend(other);
            }
        }
    }

    let (mut largest, mut clashes) = (BTreeMap::from([(own, 1)]), Vec::new());
    for (earliest, other) in earlier.iter().enumerate().rev() {
        if kinds(other).is_disjoint(&linked) {
            continue;
        }
        let mut is_impossible = false;
        for (sources, steps) in largest.clone() {
            let (sources, steps) = (&sources | other, steps + 1);
            is_impossible |= steps > kinds(&sources).len();
            if largest.get(&sources).is_none_or(|known| *known < steps) {
                let mut kinds: BTreeMap<Kind, Vec<_>> = BTreeMap::new();
                for source in &sources {
                    kinds.entry(source.0).or_default().push(histories[source]);
                }
                clashes.push(Clash {
                    earliest,
                    steps,
                    kinds,
                });
                largest.insert(sources, steps);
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
