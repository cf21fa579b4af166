//! A thread of low priority, for work that must not slow the live path.

use anyhow::{Result, bail};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::serve::driver::STACK_BYTES;

/// How much the scheduler prefers other threads, as `nice` counts.
#[derive(Clone, Copy)]
pub(in crate::serve) enum Priority {
    /// Must keep up in the long run.
    Loader = 5,
    Query = 19,
}

/// What work on such a thread waits through.
pub(in crate::serve) struct Worker {
    runtime: Handle,
    /// Closed when nobody wants the outcome any more.
    wanted: oneshot::Sender<()>,
}

impl Worker {
    /// Blocks on `work`, and fails as soon as the outcome is no longer wanted.
    pub(in crate::serve) fn wait<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                () = self.wanted.closed() => bail!("it was cancelled"),
                outcome = work => outcome,
            }
        })
    }
}

/// Runs `work` on a new thread. Dropping the future makes its next [`Worker::wait`] fail.
pub(in crate::serve) async fn run<T: Send + 'static>(
    name: &str,
    priority: Priority,
    work: impl FnOnce(&mut Worker) -> Result<T> + Send + 'static,
) -> Result<T> {
    let ((wanted, _wanting), (sender, outcome)) = (oneshot::channel(), oneshot::channel());
    let runtime = Handle::current();
    let thread = std::thread::Builder::new().name(name.into());
    thread.stack_size(STACK_BYTES).spawn(move || {
        // Elsewhere this would lower the whole process.
        if cfg!(target_os = "linux") {
            let _ = rustix::process::setpriority_process(None, priority as i32);
        }
        let _entered = runtime.enter();
        let runtime = runtime.clone();
        let _ = sender.send(work(&mut Worker { runtime, wanted }));
    })?;
    match outcome.await {
        Ok(outcome) => outcome,
        Err(_) => bail!("the {name} thread has panicked, which is a bug in harken"),
    }
}
