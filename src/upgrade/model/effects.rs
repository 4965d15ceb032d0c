//! What each platform does with a request, and whether that request keeps the promises.

use super::Promise;
use super::world::{Job, Order, Platform, Pods, Progress, Release, Snapshot, World};
use crate::api::{Attempt, Purpose, Role, Status, Step};
use crate::upgrade::{
    Code, Effect, Fault, JobState, checkpoint_trigger_id, copy_directories, moved_directory,
};

fn rejection(why: &str) -> Fault {
    Fault::permanent(Code::FlinkRejected, why, "")
}

impl World {
    pub fn receive(&mut self, status: &Status, effect: &Effect) -> Result<(), Fault> {
        let Some(attempt) = &status.attempt else { return Ok(()) };
        let active = |id: &str| {
            let job = self.find(id).filter(|index| self.jobs[*index].state.is_active());
            job.ok_or_else(|| rejection("no such job"))
        };
        let (found, started) = (active(attempt.found_job_id()), active(attempt.job_id()));
        match effect {
            Effect::Declare | Effect::Fetch | Effect::Probe | Effect::SaveLine => {}
            Effect::Move => self.move_state(attempt, status),
            Effect::TrialSavepoint => {
                self.take_savepoint(found?, &attempt.trial_trigger_id, &attempt.trial_directory())
            }
            Effect::Savepoint { trigger_id } => {
                self.take_savepoint(started?, trigger_id, &attempt.confirm_directory())
            }
            Effect::Checkpoint { .. } => {
                let index = started?;
                if self.jobs[index].runs() && self.jobs[index].checkpoint.is_none() {
                    self.checkpoint(index);
                }
            }
            Effect::Secure { checkpoint } => {
                let [path, _] = copy_directories(attempt, checkpoint);
                let copy =
                    self.sound(checkpoint).map(|it| Snapshot { path, moved_from: None, ..**it });
                self.store.extend(copy.filter(|it| self.sound(&it.path).is_none()).map(Into::into));
            }
            Effect::LastCheckpoint => self.last_checkpoint(found?, checkpoint_trigger_id(attempt)),
            Effect::Stop => self.stop(found?, attempt),
            Effect::Cancel { .. } | Effect::FenceTaskManagers if self.platform.has_pods() => {
                self.take_task_managers()
            }
            Effect::Cancel { job_id } => self.cancel(active(job_id)?, attempt, status),
            Effect::FenceTaskManagers => {}
            Effect::Fence => self.fence(),
            Effect::StartStandby => self.pods.standby = Some(attempt.new_job_id.clone()),
            Effect::DismissStandby | Effect::CleanUp => self.pods.standby = None,
            Effect::Start | Effect::ReleaseStandby => self.start(attempt, status)?,
            Effect::StartTaskManagers => {
                if let (Ok(index), false) = (started, self.pods.task_managers) {
                    self.require_no_writer();
                    (self.pods.task_managers, self.jobs[index].has_workers) = (true, true);
                }
            }
            Effect::HandOver => self.pods.lack_owners = false,
        }
        Ok(())
    }

    fn move_state(&mut self, attempt: &Attempt, status: &Status) {
        let source = status.savepoint.as_ref().and_then(|it| self.sound(&it.path)).cloned();
        let can_be_moved = Release::of(&attempt.inputs.to) != Release::FailsTheFinalMove
            || attempt.step == Step::TrialMove;
        if let Some(source) = source.filter(|_| can_be_moved) {
            let (path, moved_from) =
                (moved_directory(attempt, &source.path, ""), Some(source.path.clone()));
            self.store.retain(|it| it.path != path);
            self.store
                .push(Snapshot { path, moved_from, is_moved: !source.is_moved, ..*source }.into());
        }
    }

    fn is_new(&self, index: usize, trigger: &str) -> bool {
        self.jobs[index].operations.iter().all(|(known, _)| known != trigger)
    }

    fn take_savepoint(&mut self, index: usize, trigger: &str, directory: &str) {
        if self.is_new(index, trigger) {
            let progress = match self.jobs[index].runs() {
                true => Progress::Completed(self.savepoint(index, directory)),
                false => Progress::Failed,
            };
            self.jobs[index].operations.push((trigger.to_owned(), progress));
        }
    }

    fn last_checkpoint(&mut self, index: usize, trigger: String) {
        if self.is_new(index, &trigger) {
            let can = self.jobs[index].runs() && !self.jobs[index].is_cancelling;
            can.then(|| self.checkpoint(index));
            let taken = self.jobs[index].checkpoint.clone().filter(|_| can);
            self.jobs[index]
                .operations
                .push((trigger, taken.map_or(Progress::Failed, Progress::Completed)));
        }
    }

    fn stop(&mut self, index: usize, attempt: &Attempt) {
        if !self.is_new(index, &attempt.stop_trigger_id) {
            return;
        }
        let mut progress = Progress::Failed;
        if self.jobs[index].runs() && self.jobs[index].stop_under_way().is_none() {
            self.answer_for_the_end(index, attempt);
            progress = Progress::Asked { directory: attempt.stop_directory() };
        }
        self.jobs[index].operations.push((attempt.stop_trigger_id.clone(), progress));
    }

    fn cancel(&mut self, index: usize, attempt: &Attempt, status: &Status) {
        self.answer_for_the_end(index, attempt);
        let own = self.jobs[index].checkpoint.as_ref().map(|it| &it.path);
        let is_kept =
            self.retains_checkpoints || own != status.savepoint.as_ref().map(|it| &it.path);
        self.require(is_kept, Promise::StateIsTheUsers, "a cancel deleted what was to be restored");
        self.jobs[index].is_cancelling = true;
    }

    fn answer_for_the_end(&mut self, index: usize, attempt: &Attempt) {
        let passes = Release::of(&attempt.inputs.to) != Release::FailsTheGate;
        self.require(passes, Promise::RefuseFirst, "a job ended for a version that cannot run");
        // To name a job by its name is to mean whichever has it.
        let is_meant = !self.jobs[index].is_stranger || self.platform == Platform::SessionByName;
        self.require(is_meant, Promise::NoSilentLoss, "someone else's job was ended");
        self.jobs[index].ended_for = Some(attempt.id.clone());
    }

    fn take_task_managers(&mut self) {
        (self.pods.task_managers, self.pods.lack_owners) = (false, false);
        self.jobs
            .iter_mut()
            .for_each(|job| job.had_workers |= std::mem::take(&mut job.has_workers));
    }

    fn fence(&mut self) {
        self.take_task_managers();
        self.pods.job_manager = false;
        if !self.retains_checkpoints {
            (0..self.jobs.len()).for_each(|index| self.discard_checkpoint(index));
        }
        self.jobs.iter_mut().for_each(|job| job.state = JobState::Missing);
    }

    fn start(&mut self, attempt: &Attempt, status: &Status) -> Result<(), Fault> {
        let id = attempt.job_id();
        let kept = self.deployed[usize::from(self.has_started(&attempt.new_job_id))];
        let release = attempt.version(attempt.role).map_or(kept, Release::of);
        let order = Order {
            wanted_id: id.to_owned(),
            release,
            path: status.start_point(attempt.role).map(|it| it.path.clone()).unwrap_or_default(),
            is_named: attempt.role == Role::New
                && attempt.purpose == Purpose::Restore
                && !attempt.from_latest,
            job: None,
        };
        let is_repeat = matches!(&attempt.step, Step::Start(it) if it.requests.unanswered > 1);
        let changed = |why| Err(Fault::transient(Code::WorkloadChanged, why));
        match self.platform {
            Platform::SessionByName | Platform::SessionById => match self.find(id) {
                Some(_) => return Err(rejection("duplicate job")),
                None if is_repeat && !self.remembers(attempt) => return changed("jobs were lost"),
                None if release == Release::IsRejected => return Err(rejection("main() threw")),
                None => self.launch(id, &order, true),
            },
            _ if self.has_started(id) => return Ok(()),
            Platform::Apache if self.is_edited(attempt) => return changed("it was edited"),
            Platform::Apache => self.order = Some(order),
            _ if attempt.uses_standby() => {
                if self.pods.standby.take_if(|it| it == id).is_none() {
                    return changed("the standby has gone");
                }
                self.launch(id, &order, true);
                self.pods = Pods {
                    job_manager: true,
                    task_managers: true,
                    standby: None,
                    lack_owners: true,
                };
            }
            _ => {
                self.launch(id, &order, false);
                self.pods.job_manager = true;
            }
        }
        self.deployed = [release, self.deployed[0]];
        Ok(())
    }

    /// Whether the target's own spec bears the mark of that start.
    pub fn has_started(&self, id: &str) -> bool {
        let is_ordered =
            |it: &Order| it.wanted_id == id || it.job.is_some_and(|job| self.jobs[job].id == id);
        self.order.iter().any(is_ordered) || self.jobs.iter().any(|job| job.id == id)
    }

    pub fn carry_out_the_order(&mut self) -> bool {
        let is_due = |it: &Order| it.job.is_none() && it.release != Release::IsRejected;
        let Some(order) = self.order.clone().filter(is_due) else { return false };
        let index = self.jobs.len();
        self.launch(&format!("operators-{index}"), &order, true);
        self.order = Some(Order { job: Some(index), ..order });
        true
    }

    fn launch(&mut self, id: &str, order: &Order, has_workers: bool) {
        use Promise::*;
        let is_first = self.jobs.iter().all(|job| job.id != id);
        self.require(is_first, SameEnding, "a job was submitted twice");
        self.require_no_writer();
        let snapshot = self.sound(&order.path).cloned();
        let is_verified = snapshot.is_some() && self.verified.take().as_ref() == Some(&order.path);
        self.require(is_verified, NoEmptyStart, "a job started without a verified snapshot");
        let has_state = snapshot.iter().all(|it| it.has_state);
        self.require(has_state, NoEmptyStart, "a job started from a snapshot without its state");
        let is_its_own = snapshot.iter().all(|it| it.is_moved == order.release.needs_a_move());
        self.require(is_its_own, NoSilentLoss, "a version started from state that was another's");
        let is_current = order.is_named || snapshot.iter().all(|it| it.at >= self.committed_at);
        self.require(is_current, NoSilentLoss, "a job started from before a commit");
        let fits = !matches!(order.release, Release::FailsTheGate | Release::FailsTheFinalGate);
        self.require(fits, NoSilentLoss, "a version started that drops state");
        self.submit(id.to_owned(), order.release, snapshot).has_workers = has_workers;
    }

    fn require_no_writer(&mut self) {
        let is_copy = |job: &Job| job.writes() && !job.is_stranger;
        let is_alone = !self.jobs.iter().any(is_copy);
        self.require(is_alone, Promise::OneWriter, "a job started beside a copy");
        // Pods that are left start their job again whenever their JobManager restarts.
        let is_fenced = !self.pods.task_managers;
        self.require(is_fenced, Promise::OneWriter, "a job started beside the old one's pods");
    }
}
