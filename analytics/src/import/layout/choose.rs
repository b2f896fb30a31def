//! Chooses a file's layout. What the caller says comes first, then what was remembered of such
//! files, then the vendor's preset, and last a guess from the names.

use super::columns::Columns;
use super::guess::{self, ANONYMOUS, EVENT, Role, TIME, USER};
use super::presets::{PLAIN, Person, Preset};
use super::{Asked, Kind, Kinds, Layout, Origin, Schema, Test, Wanted};
use crate::import::Import;
use crate::import::fault::{Failure, Setting};
use crate::time::{self, Zone};
use crate::{DecimalMark, IdMode, id};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Events,
    /// A table of users and their attributes, without times.
    Users,
}

pub struct Chooser<'a> {
    pub import: &'a Import,
    pub purpose: Purpose,
    pub ids: IdMode,
    pub kinds: &'a Kinds,
    /// The columns of properties and sums.
    pub wanted: &'a [Wanted],
    /// Whether every column without another role is a property too.
    pub keeps_all: bool,
    /// Whether batches need a hash of each row's whole record.
    pub hashes_records: bool,
    pub folders: Vec<(String, String)>,
}

/// The choosing of one layout.
pub(super) struct Choice<'a> {
    import: &'a Import,
    pub preset: &'static Preset,
    earlier: &'a Kind,
    pub columns: Columns<'a>,
    asked: Vec<Asked>,
}

impl Chooser<'_> {
    /// Of the user and the time, how many have a candidate among `names`. A header has both.
    pub fn recognised(&self, names: &[String]) -> usize {
        let found = |role: &Role, given: &Option<String>| match given {
            Some(given) => given
                .split('+')
                .chain([&**given])
                .any(|it| !guess::named(names, it).is_empty()),
            None => !role.candidates(names).is_empty(),
        };
        let has_time = self.purpose == Purpose::Users || found(&TIME, &self.import.time);
        usize::from(found(&USER, &self.import.user)) + usize::from(has_time)
    }

    pub fn choose(&self, schema: &Schema) -> Result<Layout, Failure> {
        let (import, names, unknown) =
            (self.import, Kind::names_of(&schema.names), Kind::default());
        let recalled = self
            .kinds
            .recall(&names)
            .filter(|_| self.purpose == Purpose::Events);
        let earlier = recalled.unwrap_or(&unknown);
        let named = |name: &Option<String>| Preset::named(name.as_ref()?);
        let preset = named(&import.preset).or_else(|| {
            let recognised = Preset::recognise(schema).filter(|_| self.purpose == Purpose::Events);
            let was_off = named(&earlier.preset).filter(|preset| preset.name == PLAIN.name);
            was_off.or(recognised).or(named(&earlier.preset))
        });
        let mut choice = Choice {
            import,
            preset: preset.unwrap_or(&PLAIN),
            // Naming another preset is a fresh start.
            earlier: match import.preset.is_some() && import.preset != earlier.preset {
                true => &unknown,
                false => earlier,
            },
            columns: Columns {
                schema,
                folders: &self.folders,
                sources: Vec::new(),
            },
            asked: Vec::new(),
        };
        let mut layout = Layout {
            format: schema.format,
            preset: choice.preset,
            columns: Vec::new(),
            user: None,
            anonymous: None,
            time: None,
            event: None,
            segments: Vec::new(),
            event_id: None,
            kept: Vec::new(),
            hashes_records: self.hashes_records,
            filters: Vec::new(),
            call: None,
            merges: Vec::new(),
            person: None,
            is_user: None,
            late_user: None,
            asked: Vec::new(),
            source_zone: None,
            kind: Kind {
                names,
                preset: preset.map(|preset| preset.name.to_owned()),
                orders: earlier.orders,
                marks: match import.decimal_mark {
                    Some(given) => {
                        [DecimalMark::Point, DecimalMark::Comma].map(|mark| mark == given)
                    }
                    None => earlier.marks,
                },
                ..Kind::default()
            },
            is_recalled: recalled.is_some(),
        };
        match self.purpose {
            Purpose::Events => {
                choice.who(&mut layout, self.ids)?;
                choice.when(&mut layout)?;
                choice.what(&mut layout)?;
                choice.which(&mut layout)?;
            }
            Purpose::Users => choice.attributes(&mut layout)?,
        }
        let roles = choice.columns.sources.len();
        for name in &import.segments {
            let column = choice.property(name, Setting::Segment)?;
            layout.segments.push((name.clone(), column));
        }
        layout.kept = choice.wanted(self.wanted)?;
        if self.keeps_all {
            layout.kept.extend(choice.all_others(self.wanted, roles));
        }
        choice.add_currencies(&mut layout.kept)?;
        choice.filters(&mut layout)?;
        (layout.columns, layout.asked) = (choice.columns.sources, choice.asked);
        Ok(layout)
    }
}

impl Choice<'_> {
    fn who(&mut self, layout: &mut Layout, ids: IdMode) -> Result<(), Failure> {
        let (import, earlier, preset) = (self.import, self.earlier, self.preset);
        let lists = |name: &&String| self.columns.lists(name);
        let names = &self.columns.schema.names;
        let is_same = |a: &str, b: &str| !guess::named(&[a.to_owned()], b).is_empty();

        // An anonymous id belongs with the usual user. Beside another, it would join the wrong ones.
        let named_user = import.user.as_ref().or(earlier.user.as_ref());
        let is_usual = named_user.is_none_or(|user| match preset.user {
            [] => USER.rank(user).is_some_and(|rank| rank < 2),
            usual => usual.iter().any(|usual| is_same(usual, user)),
        });
        let joins = is_usual && ids == IdMode::Mapped;
        let was_joined = ids == IdMode::Mapped && named_user == earlier.user.as_ref();
        let guessed = match ANONYMOUS.candidates(names)[..] {
            [name] if joins && preset.user.is_empty() => Some(name),
            _ => None,
        };
        // By itself, an anonymous id is all there is to a user.
        let guessed = guessed.filter(|_| {
            named_user.is_some()
                || !USER
                    .candidates(names)
                    .iter()
                    .all(|name| USER.is_last_resort(name))
        });
        let remembered = earlier.anonymous.as_ref().filter(|_| was_joined);
        let anonymous = import.anonymous.as_ref().or(remembered).or(guessed);
        let has_anonymous = anonymous.filter(lists).is_some()
            || (joins && preset.anonymous.iter().any(|name| self.columns.lists(name)));

        layout.anonymous = match (anonymous, &import.anonymous) {
            (_, Some(name)) => Some(self.property(name, Setting::Anonymous)?),
            (Some(name), _) => self.columns.find(name, Setting::Anonymous)?,
            _ if joins => self
                .columns
                .first_of(preset.anonymous, Setting::Anonymous)?,
            _ => None,
        };
        layout.kind.anonymous = anonymous.cloned();
        for merge in preset.merges.iter().filter(|_| joins) {
            let earlier = self.columns.first_of(merge.earlier, Setting::Anonymous)?;
            let user = self.columns.first_of(merge.user, Setting::User)?;
            let both = earlier.zip(user);
            layout
                .merges
                .extend(both.map(|(earlier, user)| (merge, earlier, user)));
        }

        match preset.person.as_ref().filter(|_| joins) {
            Some(Person::OneOfTheIds(names)) => {
                layout.person = self.columns.first_of(names, Setting::User)?
            }
            Some(Person::Numbered {
                column, is_user, ..
            }) => {
                layout.person = self.columns.find(column, Setting::User)?;
                layout.is_user = self.columns.first_of(is_user, Setting::User)?;
            }
            None => {}
        }

        if has_anonymous && let Some(name) = named_user {
            // A day on which nobody logged in has no user field.
            layout.user = match &import.user {
                Some(name) => Some(self.property(name, Setting::User)?),
                None => self.columns.find(name, Setting::User)?,
            };
            layout.kind.user = Some(name.clone());
        } else if has_anonymous && !preset.user.is_empty() {
            layout.user = self.columns.first_of(preset.user, Setting::User)?;
        } else {
            let (user, name) = self.essential(&USER, &import.user, &earlier.user, preset.user)?;
            (layout.user, layout.kind.user) = (Some(user), name);
        }
        match &layout.kind.user {
            _ if layout.user.is_some() && layout.user == layout.anonymous => {
                layout.kind.user = None;
                layout.user = None;
            }
            Some(name) if import.user.is_none() && USER.is_last_resort(name) => {
                self.check_last_resort(name)?;
                if !earlier.had("userId") {
                    layout.late_user = self
                        .columns
                        .first_of(&["userId", "user_id"], Setting::User)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Devices were taken for users for want of anything better. Now there may be something.
    fn check_last_resort(&self, name: &String) -> Result<(), Failure> {
        let better = USER.candidates(&self.columns.schema.names);
        let is_new = |better: &&String| !USER.is_last_resort(better) && !self.earlier.had(better);
        match better.into_iter().find(is_new) {
            Some(better) => Err(Failure::Layout(
                format!("such files had {name:?} as their user, but this one also has {better:?}"),
                Some(Setting::User),
            )),
            None => Ok(()),
        }
    }

    fn when(&mut self, layout: &mut Layout) -> Result<(), Failure> {
        let (import, earlier, preset) = (self.import, self.earlier, self.preset);
        // A time keeps its type only if it comes from one column.
        let listed = preset.time.iter().position(|name| self.columns.lists(name));
        let usual = listed.map_or(preset.time, |index| &preset.time[index..=index]);
        let (time, name) = self.essential(&TIME, &import.time, &earlier.time, usual)?;
        let remembered = |choice: &Option<String>| choice.clone().filter(|_| name == earlier.time);
        let kind = &mut layout.kind;
        kind.source_zone = import
            .source_zone
            .clone()
            .or(remembered(&earlier.source_zone));
        kind.time_format = import
            .time_format
            .clone()
            .or(remembered(&earlier.time_format));
        let zone = kind.source_zone.as_deref().or(preset.zone);
        let stated = name.as_deref().and_then(|name| {
            let (date, clock) = self.columns.two_parts(name).unwrap_or((name, name));
            [clock, date]
                .into_iter()
                .find_map(|it| guess::without_zone(self.columns.header(it)).1)
        });
        layout.source_zone = zone.map(Zone::named).transpose()?.or(stated);
        (layout.time, kind.time) = (Some(time), name);
        Ok(())
    }

    fn what(&mut self, layout: &mut Layout) -> Result<(), Failure> {
        let (import, earlier, preset) = (self.import, self.earlier, self.preset);
        let is_named = import.event.is_some() || earlier.event.is_some();
        let event = import.as_event().or(preset.as_event.filter(|_| !is_named));
        (layout.event, layout.kind.event) = match event {
            Some(event) => {
                let column = self
                    .columns
                    .add("event", Origin::Constant(event.into()), true);
                (Some(column), earlier.event.clone())
            }
            None => {
                let column = import.event_column().map(str::to_owned);
                let (event, name) =
                    self.essential(&EVENT, &column, &earlier.event, preset.event)?;
                (Some(event), name)
            }
        };
        layout.call = self.columns.first_of(preset.call, Setting::Event)?;
        Ok(())
    }

    /// Finds the rows' own ids. A file may lack those that were only remembered, or are the preset's.
    fn which(&mut self, layout: &mut Layout) -> Result<(), Failure> {
        let given = self.import.event_id.as_ref();
        layout.kind.event_id = given.or(self.earlier.event_id.as_ref()).cloned();
        layout.event_id = match (given, &layout.kind.event_id) {
            (Some(name), _) => Some(self.property(name, Setting::EventId)?),
            (_, Some(name)) => self.scoped(name, Setting::EventId)?,
            _ => self
                .columns
                .first_of(self.preset.event_id, Setting::EventId)?,
        };
        Ok(())
    }

    /// Without a list of segments, every other column is one.
    fn attributes(&mut self, layout: &mut Layout) -> Result<(), Failure> {
        let names = &self.columns.schema.names;
        // In a table of users, a plain `id` is theirs.
        let has_usual = names.iter().any(|name| USER.rank(name) == Some(0));
        let own = guess::named(names, "id").pop().filter(|_| !has_usual);
        let given = self.import.user.clone().or(own.map(|at| names[at].clone()));
        let (user, _) = self.essential(&USER, &given, &None, &[])?;
        layout.user = Some(user);
        for name in names
            .iter()
            .filter(|name| self.import.segments.is_empty() && !name.is_empty())
        {
            let column = self.property(name, Setting::Segment)?;
            layout
                .segments
                .extend((column != user).then(|| (name.clone(), column)));
        }
        Ok(())
    }

    fn filters(&mut self, layout: &mut Layout) -> Result<(), Failure> {
        for filter in &self.import.filters {
            let column = self.property(&filter.column, Setting::Filter)?;
            if layout.filters.iter().all(|test| test.column != column) {
                let (allowed, excluded) = Default::default();
                layout.filters.push(Test {
                    column,
                    allowed,
                    excluded,
                });
            }
            for test in layout
                .filters
                .iter_mut()
                .filter(|test| test.column == column)
            {
                let values = if filter.excludes {
                    &mut test.excluded
                } else {
                    &mut test.allowed
                };
                values.push(filter.value.trim().to_owned());
            }
        }
        Ok(())
    }

    /// The column of this name, at the top or among the preset's properties.
    pub fn scoped(&mut self, name: &str, setting: Setting) -> Result<Option<usize>, Failure> {
        let scoped = self
            .preset
            .scopes
            .iter()
            .map(|scope| format!("{scope}.{name}"));
        let is_own_object = self
            .preset
            .own_objects
            .iter()
            .any(|it| it.eq_ignore_ascii_case(name));
        let top = (!is_own_object).then(|| name.to_owned());
        let mut paths = Vec::from_iter(top.into_iter().chain(scoped));
        // A vendor's column may be empty beside a property of the same name. But nobody's id or time
        // is looked for in a second place.
        let is_value = matches!(
            setting,
            Setting::Segment | Setting::Property | Setting::Sum | Setting::Filter
        );
        if self.columns.lists(name) && !is_value {
            paths.truncate(1);
        }
        self.columns.first_of(&paths, setting)
    }

    /// Such a column that the caller named. Some rows or files may lack it.
    pub fn property(&mut self, name: &str, setting: Setting) -> Result<usize, Failure> {
        let column = self.scoped(name, setting)?;
        let column = column.ok_or_else(|| self.columns.missing(name, setting))?;
        self.asked.push(Asked {
            name: name.to_owned(),
            is_listed: self.columns.sources[column].is_listed,
            setting,
            column,
        });
        Ok(column)
    }

    /// A column that every row needs, and the name to remember it by unless the preset has it.
    fn essential(
        &mut self,
        role: &Role,
        given: &Option<String>,
        remembered: &Option<String>,
        usual: &[&str],
    ) -> Result<(usize, Option<String>), Failure> {
        let (schema, setting) = (self.columns.schema, role.setting);
        let is_there = |name: &&String| {
            let is_inside = name
                .match_indices('.')
                .any(|(dot, _)| self.columns.lists(&name[..dot]));
            let mut scoped = self
                .preset
                .scopes
                .iter()
                .map(|scope| format!("{scope}.{name}"));
            let is_open = |prefix: &String| !prefix.is_empty() && name.starts_with(prefix);
            self.columns.lists(name)
                || (setting == Setting::Time && self.columns.two_parts(name).is_some())
                || is_inside
                || scoped.any(|path| self.columns.lists(&path))
                || schema.open.iter().any(is_open)
                || schema.is_partial
        };
        let name = match (given, remembered.as_ref().filter(is_there)) {
            (Some(name), _) if !is_there(&name) => return Err(self.columns.missing(name, setting)),
            (Some(name), _) | (_, Some(name)) => name.clone(),
            _ if usual.iter().any(|name| self.columns.lists(name)) => {
                let column = self.columns.first_of(usual, setting)?;
                return Ok((column.expect("one is listed"), None));
            }
            _ if let [name, ..] = usual
                && !schema.is_partial =>
            {
                return Err(self.columns.missing(name, setting));
            }
            _ => self.guess(role, remembered)?,
        };
        let column = match self
            .columns
            .two_parts(&name)
            .filter(|_| setting == Setting::Time)
        {
            Some((date, clock)) => {
                let origin = Origin::DateAndClock(
                    self.property(date, setting)?,
                    self.property(clock, setting)?,
                );
                self.columns.add(&name, origin, true)
            }
            None => self.property(&name, setting)?,
        };
        Ok((column, Some(name)))
    }

    fn guess(&self, role: &Role, remembered: &Option<String>) -> Result<String, Failure> {
        let names = &self.columns.schema.names;
        let is_time = role.setting == Setting::Time;
        let folders = self.columns.folders.iter().filter(|(name, value)| {
            guess::named(names, name).is_empty()
                && (!is_time || time::parse(id::trim(value.as_bytes())).is_ok())
        });
        let mut found = role.candidates(names.iter().chain(folders.map(|(name, _)| name)));
        let own = role.candidates(names);
        // A folder's date is usually made from the file's time, but may be that of loading.
        if is_time && !own.is_empty() {
            found = match role.rank(own[0]) == role.rank(found[0]) {
                true => own,
                false => [found, own].concat(),
            };
        }
        // Of several dates, one that is kept as a segment describes the user, not the row.
        let is_segment = |name: &&String| !guess::named(&self.import.segments, name).is_empty();
        if is_time && !found.iter().all(is_segment) {
            found.retain(|name| !is_segment(name));
        }
        let wanted = format!("that looks like the {}", role.noun);
        match (&found[..], remembered) {
            ([], _) => Err(guess::missing(&wanted, names, role.setting)),
            ([name], Some(earlier)) if self.earlier.had(name) => Err(Failure::Layout(
                format!(
                    "such files had {earlier:?} as their {}, not {name:?}, but this one lacks it",
                    role.noun
                ),
                Some(role.setting),
            )),
            ([name], _) => Ok((*name).clone()),
            _ if let Some((date, clock)) = guess::date_and_clock(&found) => {
                Ok(format!("{date}+{clock}"))
            }
            _ => Err(guess::several(&wanted, found, role.setting)),
        }
    }
}
