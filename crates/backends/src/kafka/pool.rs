//! The clients that fetch. Each serves one span at a time, and is kept for the next because connecting is slow.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use icestream_core::Result;
use icestream_core::ports::Isolation;
use parking_lot::{Condvar, Mutex};

use super::client::{Client, retire};
use super::counters::kafka_counters;
use super::settings::Settings;
use crate::workers::CORES;

/// A client that a burst needed, and nothing since, is closed after this long.
const SURPLUS_AFTER: Duration = Duration::from_secs(300);

pub(super) struct Fetcher {
    pub client: Client,
    /// How many partitions the client knows each topic to have. By itself it looks again only every few minutes.
    pub partitions: HashMap<String, usize>,
    isolation: Isolation,
}

#[derive(Default)]
struct State {
    /// The most recently used comes last.
    idle: Vec<(Instant, Fetcher)>,
    seats_taken: usize,
}

pub(super) struct Pool {
    settings: Arc<Settings>,
    state: Mutex<State>,
    seat_freed: Condvar,
}

/// The right to use one client. It is given back on drop, with or without the client.
pub(super) struct Seat<'a>(&'a Pool);

impl Pool {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, state: Mutex::default(), seat_freed: Condvar::new() }
    }

    /// Waits for as long as the fetches ahead of it receive records.
    pub fn take(&self, isolation: Isolation) -> Result<(Seat<'_>, Fetcher)> {
        let mut state = self.state.lock();
        while state.seats_taken >= CORES.clamp(2, 16) {
            let before = kafka_counters().records;
            let timed_out = self.seat_freed.wait_for(&mut state, self.settings.timeout).timed_out();
            if timed_out && kafka_counters().records == before {
                return Err(self.settings.unavailable("earlier fetches are still waiting for it"));
            }
        }
        state.seats_taken += 1;
        let newest = state.idle.iter().rposition(|(_, fetcher)| fetcher.isolation == isolation);
        let idle = newest.map(|index| state.idle.remove(index).1);
        drop(state);
        let seat = Seat(self);
        let fetcher = match idle {
            Some(fetcher) => fetcher,
            None => Fetcher {
                client: Client::new(&self.settings, isolation)?,
                partitions: HashMap::new(),
                isolation,
            },
        };
        Ok((seat, fetcher))
    }
}

impl Seat<'_> {
    pub fn keep(self, fetcher: Fetcher) {
        let mut state = self.0.state.lock();
        let surplus = state.idle.partition_point(|(since, _)| since.elapsed() > SURPLUS_AFTER);
        if surplus > 0 {
            retire(state.idle.drain(..surplus).collect::<Vec<_>>());
        }
        state.idle.push((Instant::now(), fetcher));
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.0.state.lock().seats_taken -= 1;
        self.0.seat_freed.notify_one();
    }
}
