//! The threads that actors run on: one actix arbiter a core, or the caller's own thread.

use std::{
    cell::Cell,
    io,
    sync::atomic::{AtomicUsize, Ordering},
};

use actix::{Arbiter, ArbiterHandle, System};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::{Code, Error, Result};

type Job = Box<dyn FnOnce() + Send>;

/// How many jobs a thread may be ahead of another, and still be given one for being nearby.
const LEAD: usize = 16;
/// Far more than the tasks that stand between a timer and its instance.
const TURNS: usize = 16;

thread_local! {
    /// This thread's place among its runtime's arbiters.
    static PLACE: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Which thread a new actor is to run on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Placement {
    Anywhere,
    /// On the caller's, where a message needs no system call. That pays when the caller rests until the reply comes.
    Nearby,
}

pub(crate) enum Threads {
    Arbiters {
        system: System,
        arbiters: Vec<ArbiterHandle>,
        /// How many jobs each has been given.
        given: Vec<AtomicUsize>,
        stopped: Mutex<Option<oneshot::Receiver<()>>>,
    },
    /// `None` ends the task that takes the jobs.
    LocalSet(mpsc::UnboundedSender<Option<Job>>),
}

impl Threads {
    /// Actix needs a `System` of its own, which a plain tokio program does not have, so it gets a thread.
    pub async fn arbiters(count: usize) -> Result<Self> {
        let ((started, handles), (ended, stopped)) = (oneshot::channel(), oneshot::channel());
        let system = move || {
            let runner = System::new();
            let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
            let arbiters: io::Result<Vec<_>> = (0..count.max(1)).map(|_| Arbiter::try_with_tokio_rt(runtime)).collect();
            let arbiters = match arbiters {
                Ok(arbiters) => arbiters,
                Err(cause) => return drop(started.send(Err(cause))),
            };
            if started.send(Ok((System::current(), arbiters.iter().map(Arbiter::handle).collect()))).is_err() {
                System::current().stop();
            }
            let _ = runner.run();
            arbiters.into_iter().for_each(|arbiter| drop(arbiter.join()));
            let _ = ended.send(());
        };
        let failed = |cause: io::Error| Error::new(Code::Overloaded, format_args!("cannot start a thread: {cause}"));
        std::thread::Builder::new().name("flowact".into()).spawn(system).map_err(failed)?;
        let (system, arbiters): (_, Vec<_>) = handles.await.map_err(io::Error::other).flatten().map_err(failed)?;
        for (place, arbiter) in arbiters.iter().enumerate() {
            ArbiterHandle::spawn_fn(arbiter, move || PLACE.set(Some(place)));
        }
        let given = arbiters.iter().map(|_| AtomicUsize::new(0)).collect();
        Ok(Self::Arbiters { system, arbiters, given, stopped: Mutex::new(Some(stopped)) })
    }

    pub fn local_set() -> Self {
        let (sender, mut jobs) = mpsc::unbounded_channel::<Option<Job>>();
        tokio::task::spawn_local(async move {
            while let Some(Some(job)) = jobs.recv().await {
                job();
            }
        });
        Self::LocalSet(sender)
    }

    /// Runs a job on the thread that has had the fewest, or nearby as long as that keeps the threads about even.
    pub fn run(&self, placement: Placement, job: impl FnOnce() + Send + 'static) {
        match self {
            Self::Arbiters { arbiters, given, .. } => {
                let counts = || given.iter().map(|count| count.load(Ordering::Relaxed));
                let (fewest, emptiest) = counts().zip(0..).min().unwrap_or_default();
                let has_room = |own: &usize| counts().nth(*own).is_some_and(|count| count < fewest + LEAD);
                let place =
                    PLACE.get().filter(|own| placement == Placement::Nearby && has_room(own)).unwrap_or(emptiest);
                given[place].fetch_add(1, Ordering::Relaxed);
                arbiters[place].spawn_fn(job);
            }
            Self::LocalSet(jobs) => drop(jobs.send(Some(Box::new(job)))),
        }
    }

    pub fn spawn<F: Future<Output = ()> + 'static>(&self, make: impl FnOnce() -> F + Send + 'static) {
        self.run(Placement::Anywhere, move || drop(actix::spawn(make())));
    }

    /// Ends once each thread has given its tasks several turns, so that what one has woken in another has come to work.
    pub async fn let_tasks_run(&self) {
        let (alive, mut all_gone) = mpsc::channel::<()>(1);
        let job = || {
            let alive = alive.clone();
            move || {
                actix::spawn(async move {
                    for _ in 0..TURNS {
                        tokio::task::yield_now().await;
                    }
                    drop(alive);
                });
            }
        };
        match self {
            Self::Arbiters { arbiters, .. } => arbiters.iter().for_each(|arbiter| _ = arbiter.spawn_fn(job())),
            Self::LocalSet(_) => self.run(Placement::Anywhere, job()),
        }
        drop(alive);
        all_gone.recv().await;
    }

    /// Drops every actor where it stands. The future ends when the threads have.
    pub fn stop(&self) -> impl Future<Output = ()> + use<> {
        let stopped = match self {
            Self::Arbiters { system, stopped, .. } => {
                system.stop();
                stopped.lock().take()
            }
            Self::LocalSet(jobs) => jobs.send(None).ok().and(None),
        };
        async {
            if let Some(stopped) = stopped {
                let _ = stopped.await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::Arc, thread};

    use super::*;

    #[tokio::test]
    async fn jobs_stay_nearby_until_their_thread_is_far_ahead() {
        let threads = Arc::new(Threads::arbiters(2).await.unwrap());
        let (within, (report, mut reports)) = (threads.clone(), mpsc::unbounded_channel());
        threads.run(Placement::Anywhere, move || {
            let own = thread::current().id();
            for report in std::iter::repeat_n(report, 5 * LEAD - 1) {
                within.run(Placement::Nearby, move || report.send(thread::current().id() == own).unwrap());
            }
        });
        let mut counts = [0, 0];
        while let Some(stayed) = reports.recv().await {
            counts[usize::from(stayed)] += 1;
        }
        assert_eq!(counts, [2 * LEAD, 3 * LEAD - 1]);
        threads.stop().await;
    }
}
