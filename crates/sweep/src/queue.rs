//! One queue for every device's workers. It hands out jobs in order, as far as memory allows.

use std::{
    sync::{
        Condvar, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

/// How often a job held by another process is tried again, and how soon idle workers see a stop.
const POLL: Duration = Duration::from_millis(200);

/// A job waiting for a worker.
pub(crate) struct Ticket {
    /// The job's number in the plan.
    pub job: usize,
    /// The bytes that it needs on each device.
    pub memory: Vec<u64>,
}

pub(crate) struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    /// The next job is last.
    waiting: Vec<Ticket>,
    /// Jobs that another process held when they were tried.
    postponed: Vec<Ticket>,
    retry_at: Instant,
    running: usize,
    /// Bytes that each device has left.
    free: Vec<u64>,
}

impl State {
    fn take(&mut self, device: usize) -> Option<Ticket> {
        let place = self.waiting.iter().rposition(|ticket| ticket.memory[device] <= self.free[device])?;
        let ticket = self.waiting.remove(place);
        self.free[device] -= ticket.memory[device];
        self.running += 1;
        Some(ticket)
    }
}

impl Queue {
    /// Every ticket must fit in the `free` bytes of some device.
    pub fn new(mut tickets: Vec<Ticket>, free: Vec<u64>) -> Self {
        tickets.reverse();
        let state =
            State { waiting: tickets, postponed: Vec::new(), retry_at: Instant::now(), running: 0, free };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    /// Waits for the first job that fits on `device`. Gives `None` when all are done, or on `stop`.
    pub fn take(&self, device: usize, stop: &AtomicBool) -> Option<Ticket> {
        let mut state = self.lock();
        while !stop.load(Ordering::Relaxed) {
            if state.retry_at <= Instant::now() {
                let postponed = std::mem::take(&mut state.postponed);
                state.waiting.splice(0..0, postponed);
                state.retry_at = Instant::now() + POLL;
            }
            if let Some(ticket) = state.take(device) {
                return Some(ticket);
            }
            if state.running + state.waiting.len() + state.postponed.len() == 0 {
                break;
            }
            state = self.changed.wait_timeout(state, POLL).unwrap_or_else(PoisonError::into_inner).0;
        }
        None
    }

    /// The first job that fits on `device` now.
    pub fn take_now(&self, device: usize) -> Option<Ticket> {
        self.lock().take(device)
    }

    /// Frees a job's memory. With `again`, the job is offered once more a little later.
    pub fn give_back(&self, device: usize, ticket: Ticket, again: bool) {
        let mut state = self.lock();
        state.free[device] += ticket.memory[device];
        state.running -= 1;
        if again {
            state.postponed.push(ticket);
        }
        self.changed.notify_all();
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_waits_for_memory_while_smaller_ones_pass() {
        let stop = AtomicBool::new(false);
        let tickets =
            [6, 7, 3].into_iter().enumerate().map(|(job, bytes)| Ticket { job, memory: vec![bytes] });
        let queue = Queue::new(tickets.collect(), vec![10]);
        let take = || queue.take(0, &stop).unwrap();

        let (first, second) = (take(), take());
        assert_eq!((first.job, second.job), (0, 2));
        queue.give_back(0, first, false);
        let third = take();
        assert_eq!(third.job, 1);
        queue.give_back(0, second, true);
        queue.give_back(0, third, false);
        let postponed = take();
        assert_eq!(postponed.job, 2);
        queue.give_back(0, postponed, false);
        assert!(queue.take(0, &stop).is_none());
    }
}
