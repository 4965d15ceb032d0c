//! What an application cluster adds to the world: an old JobManager that can come back, and a standby.

use super::world::{Event, Message};
use crate::upgrade::{Code, Effect, Fault, Readiness};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Standby {
    Absent,
    Starting,
    Waiting,
    Released,
    Adopted,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pods {
    pub has_room: bool,
    pub standby: Standby,
    /// From the end of the stop until the old pods are taken away.
    pub may_revive: bool,
    pub retired: bool,
}

impl Pods {
    pub fn new(has_room: bool) -> Self {
        Self { has_room, standby: Standby::Absent, may_revive: false, retired: false }
    }

    pub fn progress(&self) -> Option<Event> {
        (self.standby == Standby::Starting && self.has_room).then_some(Event::StandbyIsUp)
    }

    pub fn mishaps(&self) -> [(bool, Event); 2] {
        let is_bare = !matches!(self.standby, Standby::Absent | Standby::Adopted);
        [(is_bare, Event::StandbyIsLost), (self.may_revive, Event::OldVersionRevives)]
    }

    /// Whether the request makes the standby submit its job.
    pub fn receive(&mut self, message: &Message) -> Result<bool, Fault> {
        let before = self.standby;
        self.standby = match (&message.effect, before) {
            // A pod that is made this late is not taken for the one that was released.
            (Effect::Standby, Standby::Absent) if self.retired => before,
            (Effect::Standby, Standby::Absent) => Standby::Starting,
            (Effect::Dismiss, Standby::Starting | Standby::Waiting) => Standby::Absent,
            (Effect::Start, Standby::Released) if message.confirming => Standby::Adopted,
            (Effect::Start, _) if message.confirming => before,
            (Effect::Start, Standby::Absent) => {
                return Err(Fault::transient(Code::WorkloadChanged, "the pod has gone"));
            }
            (Effect::Start, Standby::Starting | Standby::Waiting) => Standby::Released,
            _ => before,
        };
        Ok(before != Standby::Released && self.standby == Standby::Released)
    }

    pub fn readiness(&self, before_the_stop: bool) -> Readiness {
        match self.standby {
            Standby::Absent if before_the_stop => Readiness::Missing,
            Standby::Absent => Readiness::Failed("it has gone".into()),
            Standby::Starting if self.has_room => Readiness::Starting("it starts".into()),
            Standby::Starting => Readiness::Failed("there is no room".into()),
            _ => Readiness::Ready,
        }
    }
}
