//! The work that a clean stop waits for: connections, and what follows a commit.

use tokio::sync::watch;

/// Holds whether the gateway is stopping. Each task keeps a receiver until it ends.
#[derive(Clone, Default)]
pub struct Tasks(watch::Sender<bool>);

impl Tasks {
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let running = self.0.subscribe();
        tokio::spawn(async move {
            task.await;
            drop(running);
        });
    }

    /// `None` if the stop comes first.
    pub async fn until_stop<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut stopping = self.0.subscribe();
        tokio::select! {
            done = work => Some(done),
            _ = stopping.wait_for(|stopping| *stopping) => None,
        }
    }

    /// Returns when every task has ended.
    pub async fn stop(&self) {
        self.0.send_replace(true);
        self.0.closed().await;
    }
}
