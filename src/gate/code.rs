//! The codes of the gate's findings. `docs/findings.md` explains each.

crate::api::codes! {
    ProgramFailed,
    ProbeUnavailable,
    RollbackImpossible,

    RestorePathSet,
    UnclaimedStateIgnored,
    ClaimModeSet,
    ChannelStateIgnored,
    JobIdFixed,
    AllStateWaived,
    NoStateClaimed,
    BatchMode,

    OperatorMissing,
    OperatorReplaced,
    ConnectorSwapped,
    StateShadowed,
    StateClaimedTwice,
    CoordinatorStateLost,
    MasterStateLost,
    UidUnstable,
    UidMissing,

    MaxParallelismChanged,
    MaxParallelismAmbiguous,
    ParallelismTooHigh,
    FinishedOperatorConflict,

    StateRenamed,
    StateRemoved,
    StateKindChanged,
    StateLeftOver,
    StateRevived,
    TimersUnclaimed,
    KeyIncompatible,
    SerializerIncompatible,
    StateUnreadable,
    KryoIncompatible,

    FormatUnsupported,
    FormatLosesTimers,
    FormatUnreadable,
    FlinkTooOld,

    StateDropped,
    WaiverUnused,

    StateUnchecked,
    KryoUnchecked,
    OperatorUnchecked,
    ConnectorUnchecked,
    RehearsalDisabled,
    SavepointEmpty,
    SavepointDrained,
    InFlightRecords,
}
