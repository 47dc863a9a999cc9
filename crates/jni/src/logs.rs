//! Log lines wait in a bounded queue until a Java thread takes them to SLF4J, because ours cannot call Java.

use std::collections::VecDeque;

use log::{Level, LevelFilter, Log, Metadata, Record};
use parking_lot::Mutex;

const MOST_LINES: usize = 1000;

static QUEUE: Queue = Queue::new();

struct Queue(Mutex<(VecDeque<(Level, String)>, u64)>);

impl Queue {
    const fn new() -> Self {
        Self(Mutex::new((VecDeque::new(), 0)))
    }

    fn drain(&self) -> VecDeque<(Level, String)> {
        let (mut lines, dropped) = std::mem::take(&mut *self.0.lock());
        if dropped > 0 {
            lines.push_front((Level::Warn, format!("{dropped} earlier log lines were dropped")));
        }
        lines
    }
}

impl Log for Queue {
    /// The details that other crates log may hold users' values.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= Level::Warn || metadata.target().starts_with("icestream")
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            let line = (record.level(), record.args().to_string());
            let (lines, dropped) = &mut *self.0.lock();
            if lines.len() == MOST_LINES {
                lines.pop_front();
                *dropped += 1;
            }
            lines.push_back(line);
        }
    }

    fn flush(&self) {}
}

pub(crate) fn start(debug: bool) {
    if log::set_logger(&QUEUE).is_ok() {
        log::set_max_level(if debug { LevelFilter::Debug } else { LevelFilter::Info });
        // The hook belongs to this library's own copy of std, so no other code in the process is affected.
        std::panic::set_hook(Box::new(|panic| log::error!("{panic}")));
    }
}

pub(crate) fn drain() -> VecDeque<(Level, String)> {
    QUEUE.drain()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_keeps_the_newest_lines_and_says_so() {
        let queue = Queue::new();
        for line in 0..MOST_LINES + 2 {
            queue.log(&Record::builder().target("icestream_core").args(format_args!("{line}")).build());
        }
        queue.log(&Record::builder().target("other").args(format_args!("a detail")).build());
        let lines: Vec<String> = queue.drain().into_iter().map(|(_, line)| line).collect();
        assert_eq!(lines[..2], ["2 earlier log lines were dropped", "2"]);
        assert_eq!(lines.last().unwrap(), &(MOST_LINES + 1).to_string());
        assert!(queue.drain().is_empty());
    }
}
