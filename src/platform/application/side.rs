//! The two halves of a cluster.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    JobManager,
    TaskManager,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::JobManager, Self::TaskManager];

    /// Its name in `to.patch`.
    pub fn field(self) -> &'static str {
        match self {
            Self::JobManager => "jobManager",
            Self::TaskManager => "taskManager",
        }
    }

    /// What Flink's image is told to run.
    pub fn verb(self) -> &'static str {
        match self {
            Self::JobManager => "standalone-job",
            Self::TaskManager => "taskmanager",
        }
    }
}
