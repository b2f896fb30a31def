//! The users behind one number of a request.

use bitshelf::{Key, Transaction, View};

use super::rows::USERS;
use super::{ColumnKind, Report, Request, Table, refuse};
use crate::{Error, Reports, Result, Users};

const NOTHING_PICKED: &str = "there are no users to list or store: retention needs a period, lifecycle \
                              a period and a stage, paths a path, and events, total, top, compare and user have none";

impl Request {
    /// The users whom the report's options pick.
    pub fn users(&self, view: &View) -> Result<Users> {
        self.users_among(Reports::new(view)?)
    }

    /// The ids of [`users`](Self::users), in the column `user`.
    pub fn list(&self, view: &View) -> Result<Table> {
        let mut rows = Vec::new();
        self.users(view)?.for_each_id(view, |id| {
            rows.push(vec![id.into()]);
            Ok::<_, Error>(())
        })?;
        let columns = vec![ColumnKind::Text.named("user")];
        Ok(Table { columns, rows })
    }

    /// Replaces `key` with [`users`](Self::users), and gives their number in the column `users`.
    pub fn store(&self, tx: &mut Transaction, key: impl Into<Key>) -> Result<Table> {
        let (key, users) = (key.into(), self.users(tx)?);
        Ok(Table {
            columns: vec![USERS],
            rows: vec![vec![users.store(tx, key)?.into()]],
        })
    }

    /// Like [`conflict`](Self::conflict), for a request whose users are wanted.
    pub fn conflict_with_users(&self) -> Option<&'static str> {
        self.conflict().or(match self.report {
            Report::Active {
                buckets: Some(_), ..
            } => Some("the users of one bucket are its key: list 'EVENT@2025-02-17T09:00Z' --ids"),
            _ if self.split.is_some() => Some("--list and --store take no --split"),
            _ => None,
        })
    }

    pub(super) fn users_among(&self, all: Reports) -> Result<Users> {
        refuse(self.conflict_with_users())?;
        self.pick(&self.narrow(all)?)
    }

    pub(super) fn pick(&self, reports: &Reports) -> Result<Users> {
        match &self.report {
            Report::Active {
                event,
                window,
                period,
                ..
            } => match (self.recent(), *window) {
                (Some(last), _) => Ok(reports.recent_users(event, last)?.1),
                (_, Some(days)) => reports.rolling_users(event, days, *period),
                _ => reports.active_users(event, *period),
            },
            Report::Retention {
                event,
                options,
                pick: Some((cohort, offset)),
                ..
            } => reports.retention_users(event, options, *cohort, *offset),
            Report::Lifecycle {
                event,
                pick: Some((period, stage)),
            } => reports.lifecycle_users(event, *period, *stage),
            Report::Stickiness(days) => reports.stickiness_users(&days.event, days.wanted()),
            Report::Streaks(days) => reports.streak_users(&days.event, days.wanted()),
            Report::Funnel {
                funnel,
                step,
                order,
                dropped,
                period,
                ..
            } => funnel.users(
                &reports.clone().entering_in(*period),
                *step,
                *order,
                *dropped,
            ),
            Report::Paths {
                event,
                options,
                path: Some(path),
            } => reports.path_users(event, options, path),
            _ => Err(Error::Invalid(NOTHING_PICKED.into())),
        }
    }
}
