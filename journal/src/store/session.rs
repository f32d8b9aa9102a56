//! One thread's use of the store. It connects when it has to, and again after a failure.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::{error, info};

use super::{
    location::{Location, OpenStore},
    transaction::{Totals, Transaction},
};
use crate::{
    error::{Result, StoreError},
    settings::Limits,
    sql::connection::Access,
};

pub(crate) const SECOND: i64 = 1_000_000;
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// A full or damaged store may fail only some calls, so such a failure is reported for this long.
const REPORT_TIME: Duration = Duration::from_secs(10);
const LOG_INTERVAL: Duration = Duration::from_secs(60);

/// Why the store cannot be used, in words for the user.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Problem(pub(crate) String);

/// What all sessions share.
pub(crate) struct Store {
    location: Location,
    key_file: PathBuf,
    pub(crate) limits: Limits,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    /// Damage was seen, so nothing is written until a search finds none.
    is_suspect: bool,
    reported: Option<(Problem, Instant)>,
    logged: Option<(Problem, Instant)>,
}

pub(crate) struct Session {
    pub(crate) store: Arc<Store>,
    open: Option<OpenStore>,
    /// Why opening failed, and when to try again.
    refusal: Option<(StoreError, Instant)>,
    /// When a transaction last failed.
    pub(crate) failed_at: i64,
}

/// Microseconds since 1970.
pub(crate) fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_micros() as i64)
}

impl Store {
    pub(crate) fn new(location: Location, key_file: PathBuf, limits: Limits) -> Arc<Self> {
        Arc::new(Self { location, key_file, limits, health: Mutex::default() })
    }

    /// A problem that some call has met lately, though others may succeed.
    pub(crate) fn recent_problem(&self) -> Option<Problem> {
        let reported = self.health.lock().reported.clone();
        reported.filter(|(_, time)| time.elapsed() < REPORT_TIME).map(|(problem, _)| problem)
    }

    fn note_failure(&self, error: &StoreError, was_open: bool) -> Problem {
        let problem = Problem(format!("cannot use the journal in {}: {error}", self.location));
        let mut health = self.health.lock();
        health.is_suspect |= matches!(error, StoreError::Damaged(_));
        if was_open && matches!(error, StoreError::Damaged(_) | StoreError::Full(_)) {
            health.reported = Some((problem.clone(), Instant::now()));
        }
        let is_logged = |(it, time): &(_, Instant)| *it == problem && time.elapsed() < LOG_INTERVAL;
        if !health.logged.as_ref().is_some_and(is_logged) {
            error!("{problem}");
            health.logged = Some((problem.clone(), Instant::now()));
        }
        problem
    }

    fn open(&self) -> Result<OpenStore> {
        let is_suspect = self.health.lock().is_suspect;
        let open = self.location.open(&self.key_file, self.limits, is_suspect)?;
        let is_well = self.recent_problem().is_none();
        let mut health = self.health.lock();
        health.is_suspect &= !is_suspect;
        if is_well && health.logged.take().is_some() {
            info!(store = %self.location, "the journal's store is open again");
        }
        Ok(open)
    }
}

impl Session {
    pub(crate) fn new(store: Arc<Store>) -> Self {
        Self { store, open: None, refusal: None, failed_at: 0 }
    }

    pub(crate) fn read<T>(
        &mut self,
        work: impl FnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<T, Problem> {
        self.transact(Access::Read, work)
    }

    pub(crate) fn write<T>(
        &mut self,
        work: impl FnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<T, Problem> {
        self.transact(Access::Write, work)
    }

    /// Gives back some space that is over a lowered size bound. Returns whether it did.
    pub(crate) fn shrink(&mut self) -> Result<bool, Problem> {
        let result = self.open.as_mut().map_or(Ok(false), |open| open.sql.shrink());
        result.map_err(|error| self.fail(&error, true))
    }

    fn transact<T>(
        &mut self,
        access: Access,
        work: impl FnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<T, Problem> {
        let (mut open, totals) = self.begin(access).map_err(|error| self.fail(&error, false))?;
        let mut transaction = Transaction::new(&mut open, self.store.limits, totals, now());
        let result = work(&mut transaction).and_then(|it| transaction.commit().map(|()| it));
        self.open = Some(open);
        result.map_err(|error| self.fail(&error, true))
    }

    fn begin(&mut self, access: Access) -> Result<(OpenStore, Totals)> {
        // The database may have restarted since the last use, so this failure does not count.
        if let Some(mut open) = self.open.take().filter(|_| !self.store.health.lock().is_suspect)
            && let Ok(totals) = Totals::begin(&mut *open.sql, access)
        {
            return Ok((open, totals));
        }
        if let Some((error, retry)) = &self.refusal
            && Instant::now() < *retry
        {
            return Err(error.clone());
        }
        let started = Instant::now();
        let mut open = self.store.open().inspect_err(|error| {
            // A search for damage reads the whole store.
            let is_damaged = matches!(error, StoreError::Damaged(_));
            let rest = if is_damaged { started.elapsed() * 10 } else { Duration::ZERO };
            self.refusal = Some((error.clone(), Instant::now() + RETRY_PAUSE + rest));
        })?;
        let totals = Totals::begin(&mut *open.sql, access)?;
        Ok((open, totals))
    }

    fn fail(&mut self, error: &StoreError, was_open: bool) -> Problem {
        (self.open, self.failed_at) = (None, now());
        self.store.note_failure(error, was_open)
    }
}
