//! The options of the reports and of the page.

use std::num::NonZeroU32;

use bitshelf::View;
use bitshelf_analytics::jiff::civil::Weekday;
use bitshelf_analytics::{
    BucketWidth, CohortRule, Confidence, DaysOptions, Entry, Error, FunnelOptions, Measure, Page,
    Period, Report, Request, Result, RetentionOptions, Scope, Stage, StepOrder, split_events,
};

use crate::Keywords;
use crate::events::BUCKETS;
use crate::keywords::missing;

/// What is wanted of a report.
#[derive(PartialEq)]
pub enum Answer {
    /// Its table.
    Table,
    /// The ids of the users whom its options pick.
    List,
    /// Those users, kept under this key.
    Store(String),
}

/// Takes `report`, which is the name of a command, and that command's arguments and flags.
pub fn report(keywords: &mut Keywords) -> Result<(Request, Answer)> {
    let name: String = keywords.required("report")?;
    let answer = match (keywords.flag("list")?, keywords.one("store")?) {
        (false, None) => Answer::Table,
        (true, None) => Answer::List,
        (false, Some(key)) => Answer::Store(key),
        (true, Some(_)) => return Err(Error::Invalid("list and store exclude each other".into())),
    };
    let (by, buckets) = match &*name {
        "active" => period(keywords, true, &BUCKETS)?,
        "total" => period(keywords, true, &[])?,
        "retention" | "lifecycle" => period(keywords, false, &[])?,
        _ => (None, None),
    };
    // An option that only picks users would be ignored by a table, so it is not offered there.
    let picks = answer != Answer::Table;
    let request = Request {
        report: own_options(&name, buckets, picks, keywords)?,
        by: by.unwrap_or_default(),
        scope: scope(keywords)?,
        split: keywords.one("split")?,
    };
    Ok((request, answer))
}

fn own_options(
    name: &str,
    buckets: Option<BucketWidth>,
    picks: bool,
    keywords: &mut Keywords,
) -> Result<Report> {
    let period = match picks && matches!(name, "active" | "retention" | "lifecycle") {
        true => keywords.one_with("period", Scope::day)?,
        false => None,
    };
    let measure = |sum: Option<String>| sum.map_or(Measure::Count, Measure::Sum);
    Ok(match name {
        "events" => Report::Events,
        "active" => Report::Active {
            event: keywords.required("event")?,
            window: keywords.one("window")?,
            buckets,
            period,
        },
        "retention" => {
            let rules = [("first", CohortRule::First), ("any", CohortRule::Any)];
            Report::Retention {
                event: keywords.required("event")?,
                options: RetentionOptions {
                    returning: keywords.one("return")?,
                    cohort: keywords.choice("cohort", &rules)?.unwrap_or_default(),
                    periods: keywords.one("periods")?,
                    unbounded: keywords.flag("unbounded")?,
                },
                sum: if picks { None } else { keywords.one("sum")? },
                pick: match picks {
                    true => Some((
                        period.ok_or_else(|| missing("period"))?,
                        keywords.one("offset")?,
                    )),
                    false => None,
                },
            }
        }
        "lifecycle" => {
            let stages = [
                ("new", Stage::New),
                ("returning", Stage::Returning),
                ("resurrected", Stage::Resurrected),
                ("dormant", Stage::Dormant),
            ];
            Report::Lifecycle {
                event: keywords.required("event")?,
                pick: match picks {
                    true => period.zip(keywords.choice("stage", &stages)?),
                    false => None,
                },
            }
        }
        "stickiness" => Report::Stickiness(days(keywords)?),
        "streaks" => Report::Streaks(days(keywords)?),
        "funnel" => {
            let days_to_convert = !picks && keywords.flag("days_to_convert")?;
            let has_one_step = picks || days_to_convert;
            Report::Funnel {
                funnel: funnel(keywords.many("steps")?, keywords)?,
                step: if has_one_step {
                    keywords.one("step")?
                } else {
                    None
                },
                order: match has_one_step && keywords.flag("later_day")? {
                    true => StepOrder::LaterDay,
                    false => StepOrder::SameDayOrLater,
                },
                dropped: picks && keywords.flag("dropped")?,
                days_to_convert,
            }
        }
        "total" => Report::Total {
            event: keywords.required("event")?,
            measure: measure(keywords.one("sum")?),
        },
        "top" => Report::Top {
            event: keywords.required("event")?,
            measure: measure(keywords.one("sum")?),
            limit: keywords.one("limit")?.unwrap_or(10),
        },
        "compare" => {
            let levels = [
                ("90", Confidence::Ninety),
                ("95", Confidence::NinetyFive),
                ("99", Confidence::NinetyNine),
            ];
            let confidence = keywords.choice("confidence", &levels)?;
            Report::Compare {
                funnel: funnel(keywords.many("steps")?, keywords)?,
                control: keywords.required("control")?,
                variant: keywords.required("variant")?,
                confidence: confidence.unwrap_or(Confidence::NinetyFive),
            }
        }
        "user" => Report::User {
            id: keywords.required::<String>("id")?.into(),
            event: keywords.required("event")?,
        },
        _ => {
            return Err(Error::Invalid(format!(
                "there is no report {name:?}; there are events, active, retention, lifecycle, \
                 stickiness, streaks, funnel, total, top, compare and user"
            )));
        }
    })
}

/// Takes the flags of `report`, with `events` for its arguments, and gives what draws that page.
pub fn page(keywords: &mut Keywords) -> Result<impl FnOnce(&View) -> Result<String> + use<>> {
    let (scope, attempts) = (scope(keywords)?, funnel(Vec::new(), keywords)?);
    let steps = |text: String| {
        split_events(&text, ',')
            .into_iter()
            .map(Into::into)
            .collect()
    };
    let mut funnels = keywords.many("funnel")?.into_iter().map(steps);
    let week = week(keywords)?;
    let periods = [
        ("day", Period::Day),
        ("week", week),
        ("month", Period::Month),
    ];
    let page = Page {
        title: keywords.one("title")?.unwrap_or(Page::default().title),
        audience: scope.filter.clone(),
        events: keywords.many("events")?,
        period: keywords.choice("by", &periods)?,
        funnel: funnels.next().unwrap_or_default(),
        more_funnels: funnels.collect(),
        window: attempts.window,
        split: keywords.many("split")?,
        week,
    };
    Ok(move |view: &View| page.render(&scope.reports(view)?.entry(attempts.entry)))
}

fn scope(keywords: &mut Keywords) -> Result<Scope> {
    Ok(Scope {
        from: keywords.one_with("from", Scope::day)?,
        to: keywords.one_with("to", Scope::day)?,
        last: keywords.one("last")?,
        filter: keywords.one("where")?,
        shards: keywords.one("shards")?,
        id_map: keywords.one("id_map")?,
    })
}

/// `by`, which may also be `total` if the report `has_total`, or one of `buckets`.
fn period(
    keywords: &mut Keywords,
    has_total: bool,
    buckets: &[(&str, BucketWidth)],
) -> Result<(Option<Period>, Option<BucketWidth>)> {
    let mut periods = vec![
        ("day", Period::Day),
        ("week", week(keywords)?),
        ("month", Period::Month),
    ];
    periods.extend(has_total.then_some(("total", Period::Total)));
    let periods = periods
        .into_iter()
        .map(|(name, by)| (name, (Some(by), None)));
    let buckets = buckets
        .iter()
        .map(|&(name, width)| (name, (None, Some(width))));
    let chosen = keywords.choice("by", &Vec::from_iter(periods.chain(buckets)))?;
    Ok(chosen.unwrap_or_default())
}

fn week(keywords: &mut Keywords) -> Result<Period> {
    let days = [
        ("monday", Weekday::Monday),
        ("tuesday", Weekday::Tuesday),
        ("wednesday", Weekday::Wednesday),
        ("thursday", Weekday::Thursday),
        ("friday", Weekday::Friday),
        ("saturday", Weekday::Saturday),
        ("sunday", Weekday::Sunday),
    ];
    let start = keywords.choice("week_start", &days)?;
    Ok(start.map_or(Period::WEEK, Period::Week))
}

fn days(keywords: &mut Keywords) -> Result<DaysOptions> {
    let event = keywords.required("event")?;
    match (keywords.one("min")?, keywords.one("days")?) {
        (Some(_), Some(_)) => Err(Error::Invalid("min and days exclude each other".into())),
        (min, days) => Ok(DaysOptions {
            event,
            min: min.map(NonZeroU32::get),
            days: days.map(NonZeroU32::get),
        }),
    }
}

fn funnel(steps: Vec<String>, keywords: &mut Keywords) -> Result<FunnelOptions> {
    let entries = [("first", Entry::First), ("any", Entry::Any)];
    Ok(FunnelOptions {
        steps,
        window: keywords.one("window")?.unwrap_or(Page::default().window),
        entry: keywords.choice("entry", &entries)?.unwrap_or_default(),
    })
}
