//! Lets only a few passes read at once. At a start every resource is due, and each read needs a connection.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, SemaphorePermit};

use super::lock;

const MOST_READS: usize = 16;
/// kube-runtime polls every pass under way whenever one ends, so a fleet must not wait inside them.
const MOST_WAITING: usize = 64;
/// The others come back one after another, which costs the same however many they are.
const PACE: Duration = Duration::from_millis(4);

pub struct Turns {
    reads: Semaphore,
    waiting: Semaphore,
    last_return: Mutex<Instant>,
}

impl Default for Turns {
    fn default() -> Self {
        Self {
            reads: Semaphore::new(MOST_READS),
            waiting: Semaphore::new(MOST_WAITING),
            last_return: Mutex::new(Instant::now()),
        }
    }
}

impl Turns {
    /// A turn, or when to come back for one.
    pub async fn take(&self) -> Result<SemaphorePermit<'_>, Duration> {
        let Ok(_place) = self.waiting.try_acquire() else {
            let (now, mut last) = (Instant::now(), lock(&self.last_return));
            *last = now.max(*last) + PACE;
            return Err(*last - now);
        };
        self.reads.acquire().await.map_err(|_| PACE)
    }
}

#[test]
fn a_crowd_is_sent_away_to_come_back_in_order() {
    use std::task::Poll::{Pending, Ready};
    let (turns, mut context) =
        (Turns::default(), std::task::Context::from_waker(std::task::Waker::noop()));
    let mut passes = Vec::from_iter((0..10_000).map(|_| Box::pin(turns.take())));
    let mut answers = Vec::from_iter(passes.iter_mut().map(|it| it.as_mut().poll(&mut context)));
    let (inside, sent_away) = answers.split_at(MOST_READS + MOST_WAITING);
    assert!(inside[..MOST_READS].iter().all(|it| matches!(it, Ready(Ok(_)))));
    assert!(inside[MOST_READS..].iter().all(|it| it.is_pending()));
    assert!(sent_away.iter().all(|it| matches!(it, Ready(Err(_)))));
    assert!(matches!(sent_away.last(), Some(Ready(Err(wait))) if *wait > PACE * 5000));

    answers[0] = Pending;
    assert!(matches!(passes[MOST_READS].as_mut().poll(&mut context), Ready(Ok(_))));
}
