//! The stores' twins behind a switch that takes them down, kills their caller or lets a rival go first.

use parking_lot::Mutex;

use crate::ledger::memory::MemoryLedger;
use crate::ledger::{Book, Entry, FileRange, Ledger};
use crate::{Error, ErrorKind, Result};

pub const DOWN: &str = "the store is down";

pub enum Fault {
    /// The store stays down from then on.
    Outage,
    Rival(Box<dyn FnOnce() + Send>),
}

#[derive(Default)]
pub struct Stores {
    pub ledger: MemoryLedger,
    /// What happens once so many more moments have passed. There is one before each call and one after it.
    fault: Mutex<Option<(usize, Fault)>>,
}

impl Stores {
    pub fn after(&self, moments: usize, fault: Fault) {
        *self.fault.lock() = Some((moments, fault));
    }

    pub fn mend(&self) {
        *self.fault.lock() = None;
    }

    fn moment(&self) -> Result<()> {
        let fault = self.fault.lock().take();
        match fault {
            None => {}
            Some((0, Fault::Rival(rival))) => rival(),
            Some((0, Fault::Outage)) => {
                self.after(0, Fault::Outage);
                return Err(Error::new(ErrorKind::Unavailable, DOWN));
            }
            Some((moments, fault)) => self.after(moments - 1, fault),
        }
        Ok(())
    }

    fn call<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        self.moment()?;
        let answer = call()?;
        self.moment().map(|()| answer)
    }
}

impl Ledger for Stores {
    fn nearest(&self, book: &Book, snapshot_ids: &[i64]) -> Result<Option<Entry>> {
        self.call(|| self.ledger.nearest(book, snapshot_ids))
    }

    fn record(&self, book: &Book, entry: &Entry, files: &[FileRange]) -> Result<()> {
        self.call(|| self.ledger.record(book, entry, files))
    }

    fn files(&self, book: &Book, snapshot_id: i64) -> Result<Vec<FileRange>> {
        self.call(|| self.ledger.files(book, snapshot_id))
    }
}
