//! The findings of the protocol. Those about state are the gate's.

crate::api::codes! {
    InvalidSpec,
    StatelessUpgradeMode,
    LastStateUpgradeMode,
    NotAllowed,
    NoPreviousVersion,
    NoSavepointDirectory,
    AmbiguousJob,
    JobReplaced,
    Queued,
    FlinkUnreachable,
    FlinkRejected,
    KubernetesUnreachable,
    KubernetesRejected,
    StoreUnreachable,
    StoreDenied,
    TargetUnusable,
    JarUnavailable,
    ChecksumMismatch,
    PreviousVersionUnavailable,
    DropStateSpent,
    MoveUsedUp,
    MoveFailed,
    RestoreFromIgnored,
    TrialSavepointFailed,
    SavepointUnsound,
    CheckInterrupted,
    Aborted,
    TimedOut,
    StopFailed,
    StoppedUncleanly,
    StartRejected,
    NotRestored,
    JobFailed,
    TooManyRestarts,
    RollbackUnsafe,
    RollbackPlan,
    CheckpointsStalled,
    NotTheRelease,
    SavepointUsed,
    HistoryLost,
    OutputMayRepeat,
    DecisionNeeded,
    FindingsOmitted,
    ProbePodFailed,
    TooFewSlots,
    LessRecoverable,
    SettingsKept,
    WorkloadChanged,
    OldVersionRevived,
    RestartRewinds,
    WaitingForOperator,
    UnsafeOperatorSetting,
    RedeployNonceSet,
    TargetEdited,
    TargetRestarted,
    ConnectorUnreachable,
    ConnectorRejected,
    DataUnchecked,
    KeepsRestarting,
    NoSnapshotFound,
    CheckpointNotRetained,
    JobRunsElsewhere,
    RecordNotWritten,
    FreshnessMissed,
    NoStandby,
    SpecTooLarge,
    CameBackEmpty,
    CameBackStale,
    SnapshotOutdated,
    TopicReadAgain,
    JobHasRun,
    JobRewinds,
    UpgradeModeReplaced,
    VersionUnproven,
    AnotherCopyRuns,
    LineNotWritten,
    LineUnreadable,
    AcceptUsedUp,
    AcceptIgnored,
    StatusNotUnderstood,
}

impl Code {
    pub fn of_loss(kind: crate::api::RecoveryKind) -> Self {
        match kind {
            crate::api::RecoveryKind::CameBackEmpty => Self::CameBackEmpty,
            _ => Self::CameBackStale,
        }
    }
}

/// What to do about an error that has left the job running, and names no fix of its own.
pub fn usual_fix(finding: &crate::api::Finding) -> String {
    use Code::*;
    let is = |codes: &[Code]| codes.iter().any(|code| finding.is(*code));
    let step = match () {
        () if is(&[JobFailed, TooManyRestarts, StartRejected]) => {
            "`savegate explain` shows the failure. Correct the version in `to`, or change retryNonce."
        }
        () if is(&[CheckpointsStalled]) => {
            "Look for back pressure or a blocked function, and correct the version in `to`."
        }
        () if is(&[NotRestored]) => {
            "Find what sets the restore path, or the leftover HA data. Then change retryNonce."
        }
        () if is(&[Aborted, CheckInterrupted]) => "Change retryNonce to try the same spec again.",
        () => return format!("`savegate finding {}` says what to do.", finding.code),
    };
    step.to_owned()
}
