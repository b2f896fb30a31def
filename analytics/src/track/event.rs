//! Who did what when, in types that cannot take each other's place.

use std::borrow::Cow;

use crate::Time;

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
        }
    }
}

/// One thing that one user did. [`User::did`] makes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event<'a> {
    pub(super) user: User<'a>,
    pub(super) name: Cow<'a, str>,
    pub(super) at: Time,
}

impl Event<'_> {
    /// The same event at another time than now: a [`Time`], or a `jiff` timestamp, date or local time.
    #[must_use]
    pub fn at(mut self, time: impl Into<Time>) -> Self {
        self.at = time.into();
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
