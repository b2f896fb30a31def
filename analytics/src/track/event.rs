//! Who did what when, in types that cannot take each other's place.

use std::borrow::Cow;

use crate::{Decimal, Time};

/// A user, by the id that your application knows them by. The integer `42` and the text `"42"` are
/// the same user.
///
/// ```
/// use bitshelf_analytics::User;
///
/// assert_eq!(User::id(42), User::id("42"));
/// let event = User::id("ada").did("login");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User<'a>(pub(crate) Cow<'a, [u8]>);

/// Text, bytes or an integer: whatever can be a user's id.
pub trait IntoId<'a> {
    /// The id as the database spells it.
    fn into_id(self) -> Cow<'a, [u8]>;
}

impl<'a, T: AsRef<[u8]> + ?Sized> IntoId<'a> for &'a T {
    fn into_id(self) -> Cow<'a, [u8]> {
        self.as_ref().into()
    }
}

macro_rules! owned_ids {
    ($($source:ty),+ => |$id:ident| $bytes:expr) => {$(
        impl<'a> IntoId<'a> for $source {
            fn into_id(self) -> Cow<'a, [u8]> {
                let $id = self;
                Cow::Owned($bytes.into())
            }
        }
    )+};
}

owned_ids!(String, Vec<u8> => |id| id);
owned_ids!(u32, u64, usize, i32, i64 => |id| itoa::Buffer::new().format(id));

impl<'a> User<'a> {
    /// The user with this id.
    pub fn id(id: impl IntoId<'a>) -> User<'a> {
        User(id.into_id())
    }

    /// The event of this user doing `name` now.
    pub fn did(self, name: impl Into<Cow<'a, str>>) -> Event<'a> {
        Event {
            user: self,
            name: name.into(),
            at: Time::Now,
            counted: false,
            properties: Vec::new(),
            together: Vec::new(),
            amounts: Vec::new(),
        }
    }
}

/// One thing that one user did. [`User::did`] makes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event<'a> {
    pub(super) user: User<'a>,
    pub(super) name: Cow<'a, str>,
    pub(super) at: Time,
    pub(super) counted: bool,
    pub(super) properties: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    pub(super) together: Vec<Cow<'a, str>>,
    pub(super) amounts: Vec<(Cow<'a, str>, Decimal)>,
}

impl<'a> Event<'a> {
    /// The same event at another time than now: a [`Time`], or a `jiff` timestamp, date or local time.
    #[must_use]
    pub fn at(mut self, time: impl Into<Time>) -> Self {
        self.at = time.into();
        self
    }

    /// Gives it a value in a property, for filters such as `purchase[country=DE]`. From then on,
    /// events of this name that are not given the property have no value in it.
    #[must_use]
    pub fn property(
        mut self,
        name: impl Into<Cow<'a, str>>,
        value: impl Into<Cow<'a, str>>,
    ) -> Self {
        self.properties.push((name.into(), value.into()));
        self
    }

    /// Keeps properties, written as `country+platform`, even where this event is not given them.
    /// A report can filter by any properties together without it.
    #[must_use]
    pub fn together(mut self, properties: impl Into<Cow<'a, str>>) -> Self {
        self.together.push(properties.into());
        self
    }

    /// Gives it an amount of this name. Each tracked event is one more row, so do not repeat a call
    /// that has succeeded. See [`Total`](crate::Total).
    #[must_use]
    pub fn amount(mut self, name: impl Into<Cow<'a, str>>, amount: impl Into<Decimal>) -> Self {
        self.amounts.push((name.into(), amount.into()));
        self
    }

    /// Keeps it as a row with its time, for counts and exact funnels. Once an event of this name keeps
    /// rows, by this call or by an import, all later ones that are tracked are kept too.
    #[must_use]
    pub fn counted(mut self) -> Self {
        self.counted = true;
        self
    }
}

impl From<jiff::Timestamp> for Time {
    fn from(instant: jiff::Timestamp) -> Time {
        Time::Instant(instant)
    }
}

impl From<jiff::civil::DateTime> for Time {
    fn from(local: jiff::civil::DateTime) -> Time {
        Time::Local(local)
    }
}

impl From<jiff::civil::Date> for Time {
    fn from(day: jiff::civil::Date) -> Time {
        Time::Day(day)
    }
}
