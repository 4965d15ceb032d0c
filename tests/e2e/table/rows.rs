//! The upgrades. A job is a list of stages (see `Pipeline.java`), and an upgrade is an edit of it.

use super::row::Ending::{Refused, Succeeded};
use super::row::Plain::{ByChance, Fine, Rejected, RestartLoop, SilentLoss};
use super::row::{Job, Row};

/// Holds one of everything, so that most harmful upgrades can be tried on one running job.
const BIG: Job =
    Job("numbers,uid=src value,uid=count,max=4 tenfold,uid=tens late,uid=late,state=lazy \
     value,uid=avro,type=avro map,uid=buckets,max=64 tally,uid=tally,state=totals,new-chain \
     window,uid=window bounded files,uid=out");
pub const SMALL: Job = Job("numbers,uid=src value,uid=count files,uid=out");
const NO_UIDS: Job = Job("numbers value,name=ones tenfold,name=tens files");
/// All that follows the first counter has a uid, so nothing makes Flink notice a shifted ID.
const SOME_UIDS: Job = Job("numbers value tenfold,uid=tens files,uid=out");
const LEGACY: Job =
    Job("legacy,uid=src,state=topic-partition-offset-states value,uid=count files,uid=out");
pub const TIMERS: Job = Job("numbers,uid=src delay,uid=delay value,uid=count files,uid=out \
     --set state.backend.type=rocksdb state.backend.rocksdb.timer-service.factory=HEAP");
const SQL: Job = Job("sql");
const SQL_PLAN: Job = Job("sql,plan=first");

const NO_MATCH: &[&str] = &["OperatorMissing", "OperatorReplaced"];
const MISREAD: &[&str] = &["EntriesUnreadable", "ValueMisread"];

pub fn id_of(uid: &str) -> String {
    hex::encode(murmur3::murmur3_x64_128(&mut uid.as_bytes(), 0).unwrap().to_le_bytes())
}

#[rustfmt::skip]
pub fn harmful() -> Vec<Row> {
    let refused = |name, plain, code: &'static [&'static str]| Row::new(name, plain, Refused(code));
    vec![
        refused("operator-removed", Rejected, &["OperatorMissing"]).of(BIG).edit("tenfold,uid=tens", ""),
        refused("uid-changed", Rejected, &["OperatorMissing"]).of(BIG).edit("uid=count", "uid=counter"),
        refused("chained-uid-changed", Rejected, &["OperatorMissing"]).of(BIG).edit("uid=tally", "uid=other"),
        refused("uids-swapped", SilentLoss, &["OperatorReplaced"]).of(BIG)
            .edit("value,uid=count,max=4 tenfold,uid=tens", "value,uid=tens tenfold,uid=count,max=4"),
        refused("unclaimed-state-ignored", SilentLoss, &["UnclaimedStateIgnored"]).of(BIG).edit("uid=count", "uid=counter")
            .edit("uid=out", "uid=out --set execution.state-recovery.ignore-unclaimed-state=true"),
        refused("source-matched-by-hash", SilentLoss, &["CoordinatorStateLost"]).of(BIG)
            .edit("uid=src", &format!("uid=source,parallelism=2,hash={}", id_of("src"))),
        refused("source-swapped", RestartLoop, &["ConnectorSwapped"]).of(BIG).edit("numbers,", "file-source,"),
        refused("sink-swapped", Rejected, &["ConnectorSwapped"]).of(BIG).edit("files,", "legacy-sink,"),
        refused("max-parallelism-changed", Rejected, &["MaxParallelismChanged"]).of(BIG).edit("max=4", "max=256"),
        refused("parallelism-above-max", Rejected, &["ParallelismTooHigh"]).of(BIG).edit("max=4", "parallelism=8"),
        refused("chain-of-two-maxima", ByChance, &["MaxParallelismAmbiguous"]).of(BIG).edit(",max=64", "").edit(",new-chain", ""),
        refused("chained-to-finished", Rejected, &["FinishedOperatorConflict"]).of(BIG).edit("bounded", "bounded,longer"),
        refused("state-renamed", SilentLoss, &["StateRenamed"]).of(BIG).edit("uid=count", "uid=count,state=seen").quick(),
        refused("state-renamed-no-from", SilentLoss, &["StateRenamed"]).of(BIG).edit("uid=count", "uid=count,state=seen").no_from(),
        refused("state-removed", SilentLoss, &["StateRemoved"]).of(BIG).edit("value,uid=count", "forgetful,uid=count"),
        refused("operator-state-renamed", SilentLoss, &["StateRenamed"]).of(BIG).edit("totals", "sums"),
        refused("late-state-renamed", SilentLoss, &["StateRenamed", "StateRemoved"]).of(BIG).edit("lazy", "idle"),
        refused("value-to-list", RestartLoop, &["StateKindChanged"]).of(BIG).edit("value,uid=count", "list,uid=count"),
        refused("list-to-union", RestartLoop, &["StateKindChanged"]).of(BIG).edit("totals", "totals,union"),
        refused("value-type-changed", RestartLoop, &["SerializerIncompatible"]).of(BIG).edit("uid=count", "uid=count,type=string").quick(),
        refused("waived-type-change", RestartLoop, &["SerializerIncompatible"]).of(BIG).edit("uid=count", "uid=count,type=string")
            .waive("count", Some("count")),
        refused("map-value-type-changed", RestartLoop, &["SerializerIncompatible"]).of(BIG).edit("uid=buckets", "uid=buckets,type=string"),
        refused("key-type-changed", RestartLoop, &["KeyIncompatible"]).of(BIG).edit("uid=count", "uid=count,string-key"),
        refused("window-kind-changed", RestartLoop, &["SerializerIncompatible"]).of(BIG).edit("uid=window", "uid=window,by-count"),
        refused("avro-field-without-default", RestartLoop, &["SerializerIncompatible"]).of(BIG).edit("type=avro", "type=avro-without-default"),
        refused("native-to-other-backend", RestartLoop, &["FormatUnreadable"]).of(BIG)
            .edit("uid=out", "uid=out --set state.backend.type=rocksdb").native(),
        refused("native-with-heap-timers", SilentLoss, &["FormatLosesTimers"]).of(TIMERS).native(),
        refused("to-forst", RestartLoop, &["FormatUnreadable"]).of(TIMERS).edit("type=rocksdb", "type=forst").only_on("2.3"),
        refused("pojo-field-retyped", RestartLoop, &["SerializerIncompatible"]).of(SMALL).holding("Retyped").next_jar(),
        refused("pojo-class-renamed", RestartLoop, &["StateUnreadable"]).of(SMALL).holding("Before").edit("Before", "After").next_jar(),
        refused("random-uid", Rejected, &["UidUnstable"]).of(SMALL).always("uid=count", "uid=random"),
        refused("no-uids-filter-inserted", SilentLoss, &["OperatorReplaced"]).of(SOME_UIDS).edit("value", "keyed-filter value").quick(),
        refused("no-uids-filter-no-from", SilentLoss, &["OperatorReplaced"]).of(SOME_UIDS).edit("value", "keyed-filter value").no_from(),
        refused("no-uids-operators-swapped", SilentLoss, &["OperatorReplaced"]).of(NO_UIDS)
            .edit("value,name=ones tenfold,name=tens", "tenfold,name=tens value,name=ones"),
        refused("no-uids-source-rechained", Rejected, &["NoStateClaimed"]).of(NO_UIDS).edit("numbers", "numbers filter"),
        refused("legacy-source-swapped", SilentLoss, &["ConnectorSwapped"]).of(LEGACY)
            .edit("legacy,uid=src,state=topic-partition-offset-states", "numbers,uid=src"),
        refused("legacy-source-no-from", SilentLoss, &["ConnectorSwapped"]).of(LEGACY)
            .edit("legacy,uid=src,state=topic-partition-offset-states", "numbers,uid=src").no_from(),
        refused("source-state-renamed", SilentLoss, &["StateRenamed"]).of(LEGACY).edit("topic-partition-offset-states", "offsets"),
        refused("sql-join-added", Rejected, NO_MATCH).of(SQL).edit("sql", "sql,join"),
        refused("sql-parallelism-changed", Rejected, NO_MATCH).of(SQL).edit("sql", "sql --set parallelism.default=4"),
        refused("sql-aggregate-added", RestartLoop, &["SerializerIncompatible"]).of(SQL).edit("sql", "sql,sum"),
        refused("sql-uids-from-counter", Rejected, &["UidUnstable"]).of(Job("sql --set table.exec.uid.generation=ALWAYS"))
            .edit("sql", "sql,explain-first"),
        refused("sql-plan-recompiled", Rejected, NO_MATCH).of(SQL_PLAN).edit("plan=first", "plan=second,join"),
        refused("kryo-field-added", RestartLoop, MISREAD).of(SMALL).holding("Opaque").next_jar(),
        refused("serializer-layout-changed", RestartLoop, MISREAD).of(SMALL).holding("custom").next_jar(),
        refused("late-state-type-changed", RestartLoop, &["SerializerIncompatible"]).of(SMALL).always("value,", "late,")
            .edit("uid=count", "uid=count,type=string"),
        refused("source-state-type-changed", RestartLoop, &["SerializerIncompatible"]).of(LEGACY).edit("uid=src", "uid=src,type=string"),
        refused("pojo-field-removed", Fine, &["FieldRemoved"]).of(SMALL).holding("Shrinking").next_jar(),
    ]
}

#[rustfmt::skip]
pub fn safe() -> Vec<Row> {
    let safe = |name| Row::new(name, Fine, Succeeded);
    vec![
        safe("state-added").of(SMALL).edit("uid=count", "uid=count,also=recent"),
        safe("operator-added").of(SMALL).edit("files,", "tally,uid=new,quiet files,"),
        safe("stateless-operator-removed").of(SMALL).always("files,", "filter,uid=filter files,").edit("filter,uid=filter", ""),
        safe("display-names-changed").of(SMALL).edit(",uid=", ",name=renamed,uid="),
        safe("function-class-renamed").of(SMALL).edit("value,", "value-twin,"),
        safe("source-class-renamed").of(LEGACY).edit("legacy,", "legacy-twin,"),
        safe("chaining-off").of(SMALL).edit("uid=out", "uid=out --set pipeline.operator-chaining.enabled=false"),
        safe("rescaled-with-max-unset").of(SMALL).always("uid=count", "uid=count,max=16").edit("max=16", "parallelism=2"),
        safe("pojo-field-added").of(SMALL).holding("Growing").next_jar().quick(),
        safe("pojo-field-removed-accepted").of(SMALL).holding("Shrinking").next_jar().accept("FieldRemoved", "count"),
        safe("avro-field-with-default").of(SMALL).holding("avro").edit("avro", "avro-with-default"),
        safe("late-state-unchanged").of(SMALL).always("value,", "late,"),
        safe("no-uids-unchanged").of(NO_UIDS).warns("UidMissing"),
        safe("uid-changed-with-hash").of(SMALL).edit("uid=count", &format!("uid=counter,hash={}", id_of("count"))),
        Row::new("operator-waived", Rejected, Succeeded).of(SMALL).always("files,", "tally,uid=old files,").edit("tally,uid=old", "")
            .waive("old", None).warns("StateDropped"),
        safe("state-waived").of(SMALL).always("uid=count", "uid=count,also=recent").edit(",also=recent", "")
            .waive("count", Some("recent")).warns("StateDropped"),
        safe("finished-branch-unchanged").of(SMALL).always("files,", "bounded files,"),
        safe("hashmap-to-rocksdb").of(SMALL).edit("uid=out", "uid=out --set state.backend.type=rocksdb"),
        safe("heap-timers-unchanged").of(TIMERS),
        safe("sql-unchanged").of(SQL).warns("UidMissing"),
        safe("sql-plan-unchanged").of(SQL_PLAN),
    ]
}
