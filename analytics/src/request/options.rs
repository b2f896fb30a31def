//! The options of each report and of the page. Their flags and keywords derive from this file.

use std::num::NonZeroU32;
use std::time::Duration;

use jiff::civil::{Date, Weekday};

use super::funnel::elapsed;
use super::scope::Filter;
use super::{DaysOptions, FunnelOptions, Report, Request, Scope};
use crate::options::{Choice, Flag, Given, Options, Value, ValueKind, argument, flag, switch};
use crate::{
    BucketWidth, CohortRule, Confidence, Entry, Error, Measure, PathOptions, Period, Result,
    RetentionOptions, Stage, StepOrder, Window,
};

pub(crate) const DEFAULT_WINDOW: Window = Window::Days(7);
const DEFAULT_LIMIT: usize = 10;
/// The flags that ask for the users behind a number.
const WHO: &[&str] = &["list", "store"];

/// A report as a caller names it, and what they want of it.
///
/// ```
/// use bitshelf_analytics::{Answer, Question, options::Dialect};
///
/// let question = Question::options("streaks")?.read(Dialect::Json, |flag| {
///     Ok(Vec::from_iter(match flag.name {
///         "event" => Some("login".into()),
///         "store" => Some("regulars".into()),
///         _ => None,
///     }))
/// })?;
/// assert_eq!(question.answer, Answer::Store("regulars".into()));
/// # Ok::<(), bitshelf_analytics::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Question {
    /// The report.
    pub request: Request,
    /// What is wanted of it.
    pub answer: Answer,
}

/// What is wanted of a report.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// [`Request::table`].
    Table,
    /// [`Request::list`].
    List,
    /// [`Request::store`] under this key.
    Store(String),
}

impl Question {
    /// The options of every report.
    pub const REPORTS: &[Options<Question>] = &[
        Options::new("events", events),
        Options::new("active", active),
        Options::new("retention", retention),
        Options::new("lifecycle", lifecycle),
        Options::new("stickiness", |given| by_days(given, Report::Stickiness)),
        Options::new("streaks", |given| by_days(given, Report::Streaks)),
        Options::new("funnel", funnel),
        Options::new("paths", paths),
        Options::new("total", total),
        Options::new("top", top),
        Options::new("compare", compare),
        Options::new("user", user),
    ];

    /// The options of the report with this name.
    pub fn options(report: &str) -> Result<&'static Options<Question>> {
        let found = Self::REPORTS.iter().find(|it| it.command == report);
        found.ok_or_else(|| {
            let names = Vec::from_iter(Self::REPORTS.iter().map(|it| it.command)).join(", ");
            Error::Invalid(format!("there is no report {report:?}; there are {names}"))
        })
    }
}

fn events(given: &mut Given) -> Result<Question> {
    table(given, Report::Events, Period::Day)
}

fn active(given: &mut Given) -> Result<Question> {
    let event = event(given)?;
    let help =
        "The length of a period, by default a day. hour and 5min need an event that keeps buckets.";
    let by = given.one(flag("by", "PERIOD").help(help))?;
    let week = week(given)?;
    let (by, buckets) = match by {
        Some(ByOrBucket::Bucket(width)) => (Period::Day, Some(width)),
        Some(ByOrBucket::By(by)) => (by.period(week), None),
        None => (Period::Day, None),
    };
    let window = given.one(flag("window", "N").help("Count the N days that end with each day."))?;
    let help = "List or store the period that holds this day, and not the whole range.";
    let report = Report::Active {
        period: given.one(flag("period", "DAY").help(help))?,
        window: window.map(NonZeroU32::get),
        event,
        buckets,
    };
    let question = table_or_users(given, report, by)?;
    given.needs("period", WHO)?;
    Ok(question)
}

fn retention(given: &mut Given) -> Result<Question> {
    let (event, by) = (event(given)?, period::<By>(given)?);
    let returning = "The event that counts as coming back, if it is another.";
    let cohort = "Who belongs to a period's cohort: by default those whose first event ever fell in \
                  it, or with `any` all who had the event in it.";
    let periods = "The largest offset. By default all, or 12 in the terminal's triangle.";
    let unbounded = "Count those who came back in a period or any later one.";
    let offsets = "Only these offsets, such as 1,7,30.";
    let cumulative = "Make the sums running totals, and add each over the cohort's size.";
    let options = RetentionOptions {
        returning: given.one(flag("return", "EVENT").help(returning))?,
        cohort: (given.one(flag("cohort", "RULE").help(cohort))?).unwrap_or_default(),
        periods: given.one(flag("periods", "N").help(periods))?,
        offsets: (given
            .many(flag("offsets", "N,...").help(offsets))?
            .into_iter())
        .flat_map(|Offsets(some)| some)
        .collect(),
        unbounded: given.is_on(switch("unbounded").help(unbounded))?,
        cumulative: given.is_on(switch("cumulative").help(cumulative))?,
    };
    let help = "Add the cohort's sum of this column in each period, for the event that counts as coming back.";
    let sum = given.one(flag("sum", "COL").help(help))?;
    let help = "List or store the cohort of the period that holds this day.";
    let cohort: Option<Date> = given.one(flag("period", "DAY").help(help))?;
    let help = "List or store only those of that cohort who came back N periods later.";
    let offset = given.one(flag("offset", "N").help(help))?;
    let report = Report::Retention {
        pick: cohort.map(|cohort| (cohort, offset)),
        event,
        options,
        sum,
    };
    let question = table_or_users(given, report, by)?;
    given.excludes("sum", WHO)?;
    given.excludes("offsets", &["periods", "list", "store"])?;
    given.pick_users(&["period", "offset"], &["period"])?;
    Ok(question)
}

fn lifecycle(given: &mut Given) -> Result<Question> {
    let (event, by) = (event(given)?, period::<By>(given)?);
    let help = "List or store users of the period that holds this day.";
    let period: Option<Date> = given.one(flag("period", "DAY").help(help))?;
    let stage = given.one(flag("stage", "STAGE").help("List or store the users at this stage."))?;
    let pick = period.zip(stage);
    let question = table_or_users(given, Report::Lifecycle { event, pick }, by)?;
    given.pick_users(&["period", "stage"], &["period", "stage"])?;
    Ok(question)
}

fn by_days(given: &mut Given, report: fn(DaysOptions) -> Report) -> Result<Question> {
    let event = event(given)?;
    let mut number = |name, help| {
        let number = given.one(flag(name, "N").help(help));
        number.map(|number| number.map(NonZeroU32::get))
    };
    let options = DaysOptions {
        min: number("min", "Only the users with N days or more, as one number.")?,
        days: number("days", "Only the users with exactly N days, as one number.")?,
        event,
    };
    table_or_users(given, report(options), Period::Day)
}

fn funnel(given: &mut Given) -> Result<Question> {
    let steps = steps(given)?;
    let funnel = attempts(given, steps)?;
    let help = "Repeat the funnel for each such period of entry.";
    let by: Option<By> = given.one(flag("by", "PERIOD").help(help))?;
    let week = week(given)?;
    let period = "List or store only users who entered in the period that holds this day.";
    let to_convert = "Count users by the days that they needed to reach the step.";
    let step = "The step to list, store or time, if it is not the last.";
    let later_day = "List, store or time those who took each step on a later day.";
    let dropped = "List or store those who stopped and have no time left: just before the given \
                   step, or anywhere.";
    let report = Report::Funnel {
        days_to_convert: given.is_on(switch("days-to-convert").help(to_convert))?,
        step: given.one(flag("step", "N").help(step))?,
        order: match given.is_on(switch("later-day").help(later_day))? {
            true => StepOrder::LaterDay,
            false => StepOrder::SameDayOrLater,
        },
        dropped: given.is_on(switch("dropped").help(dropped))?,
        period: given.one(flag("period", "DAY").help(period))?,
        trend: by.is_some(),
        funnel,
    };
    let by = by.map_or(Period::Day, |by| ByOrTotal::from(by).period(week));
    let question = table_or_users(given, report, by)?;
    given.needs("period", WHO)?;
    given.needs("period", &["by"])?;
    given.excludes("days-to-convert", WHO)?;
    given.needs("dropped", WHO)?;
    for name in ["step", "later-day"] {
        given.needs(name, &["list", "store", "days-to-convert"])?;
    }
    Ok(question)
}

fn paths(given: &mut Given) -> Result<Question> {
    let (event, usual) = (event(given)?, PathOptions::default());
    let before = "Follow the events that came before, instead of those after.";
    let steps = "How many events to follow, from 1, the default, to 10.";
    let gap = "A path ends where no event comes within this time, by default 30m.";
    let among = "Follow only these events, written as a|b or checkout_*.";
    let options = PathOptions {
        before: given.is_on(switch("before").help(before))?,
        steps: (given.one(flag("steps", "N").help(steps))?).unwrap_or(usual.steps),
        gap: (given.one(flag("gap", "TIME").help(gap))?).unwrap_or(usual.gap),
        among: given.one(flag("among", "EVENT").help(among))?,
    };
    let help = "List or store the users who took this path, as the report writes it.";
    let report = Report::Paths {
        path: given.one(flag("path", "PATH").help(help))?,
        event,
        options,
    };
    let question = table_or_users(given, report, Period::Day)?;
    given.pick_users(&["path"], &["path"])?;
    Ok(question)
}

fn total(given: &mut Given) -> Result<Question> {
    let (event, measure) = (event(given)?, measure(given)?);
    let by = period::<ByOrTotal>(given)?;
    table(given, Report::Total { event, measure }, by)
}

fn top(given: &mut Given) -> Result<Question> {
    let (event, measure) = (event(given)?, measure(given)?);
    let help = "How many users, by default 10. `all` gives all, if they are at most a million.";
    let limit = given.one(flag("limit", "N").help(help))?;
    let report = Report::Top {
        limit: limit.map_or(DEFAULT_LIMIT, |Limit(limit)| limit),
        event,
        measure,
    };
    table(given, report, Period::Day)
}

fn compare(given: &mut Given) -> Result<Question> {
    let steps = steps(given)?;
    let mut group = |name, help| {
        let group = given.one(flag(name, "EXPR").help(help).required());
        group.map(|group| group.map_or_else(String::new, |Group(text)| text))
    };
    let control = group(
        "control",
        "The group to compare with: a key or an expression.",
    )?;
    let variant = group("variant", "The group that was treated differently.")?;
    let help = "The level of the interval in percent, by default 95.";
    let confidence = given.one(flag("confidence", "LEVEL").help(help))?;
    let confidence = confidence.unwrap_or(Confidence::NinetyFive);
    let help = "Compare each user's sum of this column, instead of the share who converted.";
    let sum = given.one(flag("sum", "COL").help(help))?.map(Measure::Sum);
    let count = given.is_on(switch("count").help("Compare each user's number of events."))?;
    let mut funnel = attempts(given, steps)?;
    let report = match sum.or(count.then_some(Measure::Count)) {
        Some(measure) => {
            let is_funnel = funnel.steps.len() > 1;
            given
                .refuse(is_funnel.then_some("--sum and --count compare one event, not a funnel"))?;
            Report::CompareMeans {
                event: funnel.steps.pop().unwrap_or_default(),
                measure,
                control,
                variant,
                confidence,
            }
        }
        None => Report::Compare {
            funnel,
            control,
            variant,
            confidence,
        },
    };
    given.excludes("sum", &["count", "window", "entry"])?;
    given.excludes("count", &["window", "entry"])?;
    table(given, report, Period::Day)
}

fn user(given: &mut Given) -> Result<Question> {
    let id: Option<String> = given.one(argument("id", "ID").help("The user's own id."))?;
    let report = Report::User {
        id: id.unwrap_or_default().into(),
        event: event(given)?,
    };
    let request = Request {
        scope: Scope::read(given)?,
        ..Request::new(report)
    };
    checked(given, request, Answer::Table)
}

/// Reads the days, the users and the split of a report that gives only a table.
fn table(given: &mut Given, report: Report, by: Period) -> Result<Question> {
    let request = request(given, report, by)?;
    checked(given, request, Answer::Table)
}

/// The same for a report that can also give the users behind a number.
fn table_or_users(given: &mut Given, report: Report, by: Period) -> Result<Question> {
    let request = request(given, report, by)?;
    let list = given.is_on(switch("list").help("Give the users' own ids instead of numbers."))?;
    let help = "Store the users as a bitmap, and give their number.";
    let answer = match given.one(flag("store", "KEY").help(help))? {
        Some(key) => Answer::Store(key),
        None if list => Answer::List,
        None => Answer::Table,
    };
    given.excludes("list", &["store"])?;
    checked(given, request, answer)
}

fn request(given: &mut Given, report: Report, by: Period) -> Result<Request> {
    let help = "Repeat the report for each value of a segment, or of a column that the rows keep.";
    Ok(Request {
        scope: Scope::read(given)?,
        split: given.one(flag("split", "COL").help(help))?,
        report,
        by,
    })
}

fn checked(given: &Given, request: Request, answer: Answer) -> Result<Question> {
    given.refuse(match answer {
        Answer::Table => request.conflict(),
        _ => request.conflict_with_users(),
    })?;
    Ok(Question { request, answer })
}

impl Given<'_> {
    /// Refuses flags that only pick users when none are asked for, and asking without the `needed`.
    fn pick_users(&self, flags: &[&str], needed: &[&str]) -> Result<()> {
        flags.iter().try_for_each(|name| self.needs(name, WHO))?;
        let mut pairs = WHO
            .iter()
            .flat_map(|who| needed.iter().map(move |it| (who, *it)));
        pairs.try_for_each(|(who, name)| self.needs(who, &[name]))
    }
}

fn selector(name: &'static str) -> Flag {
    argument(name, "EVENT").help(
        "An event; some of its rows, as 'buy[country=DE]'; several, as 'a|b', 'checkout_*' or '*'; \
         or a key pattern such as login:stat:%Y%m%d.",
    )
}

fn event(given: &mut Given) -> Result<String> {
    Ok(given.one(selector("event"))?.unwrap_or_default())
}

fn steps(given: &mut Given) -> Result<Vec<String>> {
    given.many(selector("steps"))
}

/// Reads when users enter a funnel, and how long they have.
pub(crate) fn attempts(given: &mut Given, steps: Vec<String>) -> Result<FunnelOptions> {
    let window = "How long after a funnel's first step the others may follow: a time such as 30m, 1h or \
                  7d, or a bare number of calendar days. By default 7.";
    let entry = "When users enter: by default with their first step 1 in the range, or with `any` \
                 each time, and then their best attempt counts.";
    Ok(FunnelOptions {
        window: (given.one(flag("window", "TIME").help(window))?).unwrap_or(DEFAULT_WINDOW),
        entry: (given.one(flag("entry", "RULE").help(entry))?).unwrap_or_default(),
        steps,
    })
}

fn measure(given: &mut Given) -> Result<Measure> {
    let sum =
        given.one(flag("sum", "COL").help("Add up this column, instead of counting events."))?;
    Ok(sum.map_or(Measure::Count, Measure::Sum))
}

/// Reads `by` as one of the words of `B`, and the day on which weeks start.
fn period<B: Choice + Into<ByOrTotal>>(given: &mut Given) -> Result<Period> {
    let by =
        given.one::<B>(flag("by", "PERIOD").help("The length of a period, by default a day."))?;
    let week = week(given)?;
    Ok(by.map_or(Period::Day, |by| by.into().period(week)))
}

pub(crate) fn week(given: &mut Given) -> Result<Period> {
    let help = "The day on which weeks start, by default Monday.";
    let start = given.one(flag("week-start", "WEEKDAY").help(help))?;
    Ok(start.map_or(Period::WEEK, Period::Week))
}

/// A period of the calendar, before the first day of a week is known.
#[derive(Clone, Copy)]
pub(crate) struct By(Period);

/// Such a period, or the whole range.
#[derive(Clone, Copy)]
pub(crate) struct ByOrTotal(Period);

#[derive(Clone, Copy)]
enum ByOrBucket {
    By(ByOrTotal),
    Bucket(BucketWidth),
}

impl From<By> for ByOrTotal {
    fn from(By(period): By) -> Self {
        ByOrTotal(period)
    }
}

impl ByOrTotal {
    pub(crate) fn period(self, week: Period) -> Period {
        match self.0 {
            Period::Week(_) => week,
            other => other,
        }
    }
}

impl Choice for By {
    const WORDS: &[(&str, Self)] = &[
        ("day", By(Period::Day)),
        ("week", By(Period::WEEK)),
        ("month", By(Period::Month)),
    ];
}

impl Choice for ByOrTotal {
    const WORDS: &[(&str, Self)] = &[
        ("day", Self(Period::Day)),
        ("week", Self(Period::WEEK)),
        ("month", Self(Period::Month)),
        ("total", Self(Period::Total)),
    ];
}

impl Choice for ByOrBucket {
    const WORDS: &[(&str, Self)] = &[
        ("day", Self::By(ByOrTotal(Period::Day))),
        ("week", Self::By(ByOrTotal(Period::WEEK))),
        ("month", Self::By(ByOrTotal(Period::Month))),
        ("total", Self::By(ByOrTotal(Period::Total))),
        ("hour", Self::Bucket(BucketWidth::Hour)),
        ("5min", Self::Bucket(BucketWidth::FiveMinutes)),
    ];
}

impl Choice for CohortRule {
    const WORDS: &[(&str, Self)] = &[("first", Self::First), ("any", Self::Any)];
}

impl Choice for Entry {
    const WORDS: &[(&str, Self)] = &[("first", Self::First), ("any", Self::Any)];
}

impl Choice for Stage {
    const WORDS: &[(&str, Self)] = &[
        ("new", Self::New),
        ("returning", Self::Returning),
        ("resurrected", Self::Resurrected),
        ("dormant", Self::Dormant),
    ];
}

impl Choice for Confidence {
    const WORDS: &[(&str, Self)] = &[
        ("90", Self::Ninety),
        ("95", Self::NinetyFive),
        ("99", Self::NinetyNine),
    ];
}

impl Value for Weekday {
    fn parse(text: &str) -> Result<Self, String> {
        let is_named = |day: &Weekday| {
            let name = format!("{day:?}");
            text.eq_ignore_ascii_case(&name) || text.eq_ignore_ascii_case(&name[..3])
        };
        let found = Weekday::Monday.cycle_forward().take(7).find(is_named);
        found.ok_or_else(|| "it is a day of the week, such as sunday or sun".into())
    }
}

impl Value for Duration {
    fn kind() -> ValueKind {
        ValueKind::Duration
    }

    fn parse(text: &str) -> Result<Self, String> {
        elapsed(text).ok_or_else(|| "it is a time with its unit, such as 30m, 1h or 7d".into())
    }
}

impl Value for Window {
    fn kind() -> ValueKind {
        ValueKind::Duration
    }

    fn parse(text: &str) -> Result<Self, String> {
        let window = text.parse().ok().map(Window::Days);
        let problem = "it is a time such as 30m, 1h or 7d, or a bare number of calendar days";
        (window.or(elapsed(text).map(Window::Elapsed))).ok_or_else(|| problem.into())
    }
}

/// Whole numbers with commas between them.
struct Offsets(Vec<u32>);

impl Value for Offsets {
    fn kind() -> ValueKind {
        ValueKind::Quantity
    }

    fn parse(text: &str) -> Result<Self, String> {
        let each = text.split(',').map(|number| number.trim().parse().ok());
        let offsets = each.collect::<Option<_>>().map(Offsets);
        offsets.ok_or_else(|| "it is whole numbers, such as 1,7,30".into())
    }
}

struct Limit(usize);

impl Value for Limit {
    fn kind() -> ValueKind {
        ValueKind::Quantity
    }

    fn parse(text: &str) -> Result<Self, String> {
        match text {
            "all" => Ok(Limit(usize::MAX)),
            _ => usize::parse(text).map(Limit),
        }
    }
}

/// The text of an expression over keys. Unlike a [`Filter`], it has no conditions on totals.
struct Group(String);

impl Value for Group {
    fn kind() -> ValueKind {
        Filter::kind()
    }

    fn parse(text: &str) -> Result<Self, String> {
        let checked = bitshelf::Expr::parse(text).map_err(|error| error.to_string());
        checked.map(|_| Group(text.into()))
    }
}
