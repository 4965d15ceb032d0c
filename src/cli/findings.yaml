# What each finding means. `savegate finding` prints an entry, and `make docs` writes them all to a page.

- title: "The program"
  findings:
    - code: ProgramFailed
      severity: Error
      cause: "The entry class is missing, or `main()` threw, exited or executed no job."
      example: "`entryClass` is misspelt."
      fix: "Correct the class or the arguments."
    - code: SecondJobLost
      severity: Error
      cause: "After its first job, `main()` submits another, which would not run or not get its state."
      example: "A SQL script runs two `INSERT` statements, one after the other."
      fix: "Execute one job in each `main()`. In SQL, use a `STATEMENT SET`."
    - code: ProbeUnavailable
      severity: Error
      cause: "The probe ran out of time or memory. Nothing was checked."
      example: "`main()` builds a table in memory that does not fit the probe's heap."
      fix: "Remove the cause in the message and try again. The probe needs its heap plus 192 MiB of free memory. For a larger heap, set the Flink option `savegate.probe.heap-size: 512m`."
    - code: InvalidOption
      severity: Error
      cause: "Flink's parser rejects the value of an option. One with which the job is known to run passes."
      example: "`restart-strategy.type: off` has no quotes, so YAML makes it `false`."
      fix: "Correct it. Quote `on`, `off`, `yes` and `no`."
    - code: RollbackImpossible
      severity: Error
      cause: "The previous version could not restore the savepoint in a rollback, usually because `from` is not what runs."
      example: "`from` names last year's jar, which has other uids than the running job."
      fix: "Correct `from`, or set `onFailure: Hold`."

- title: "Routes to an empty start"
  intro: "These settings are refused under their present and their older key, in the manifest and in the code. The values `false`, `NO_CLAIM` and `-1` change nothing, and pass."
  findings:
    - code: RestorePathSet
      severity: Error
      cause: "`execution.state-recovery.path` or `execution.savepoint.path` is set."
      example: "A `execution.savepoint.path` from a manual restore is still in the configuration."
      fix: "Remove it."
    - code: UnclaimedStateIgnored
      severity: Error
      cause: "`execution.state-recovery.ignore-unclaimed-state` or `execution.savepoint.ignore-unclaimed-state` is on."
      example: "The job's code turns the option on, to get past a changed uid."
      fix: "Remove it, and drop what may be lost."
    - code: ClaimModeSet
      severity: Error
      cause: "`execution.state-recovery.claim-mode` or `execution.savepoint-restore-mode` is not `NO_CLAIM`."
      example: "`execution.state-recovery.claim-mode: CLAIM` would let Flink delete your savepoint."
      fix: "Remove it."
    - code: ChannelStateIgnored
      severity: Error
      cause: "`execution.state-recovery.without-channel-state.checkpoint-id` is set."
      example: "The option was set to get past a damaged checkpoint, and never removed."
      fix: "Remove it."
    - code: JobIdFixed
      severity: Error
      cause: "`$internal.pipeline.job-id` is set."
      example: "The configuration pins the job's ID, so two runs would share one checkpoint directory."
      fix: "Remove it."
    - code: AllStateWaived
      severity: Error
      cause: "`dropState` names every stateful operator, whole or state by state, even if they all survive."
      example: "`dropState` lists the source, the counter and the sink."
      fix: "Drop only what is given up."
    - code: NoStateClaimed
      severity: Error
      cause: "No operator of the new version matches any that has state."
      example: "`to.jar` is the jar of another job."
      fix: "Check the jar, the entry class and the uids."
    - code: SavepointEmpty
      severity: Warning
      cause: "The job has no state at all. There is nothing to lose, so it may be upgraded."
      example: "The job only filters a stream, and its source keeps no position."
      fix: "Nothing needs doing."
    - code: BatchMode
      severity: Error
      cause: "The new version runs in batch mode, which restores nothing."
      example: "`execution.runtime-mode: BATCH` came along from a backfill."
      fix: "Run it in streaming mode."

- title: "Operators"
  findings:
    - code: OperatorMissing
      severity: Error
      cause: "No operator has the ID of one with state: it was removed, its uid changed, or it has no uid and the graph changed."
      example: "`.uid(\"count\")` becomes `.uid(\"counter\")`."
      fix: "Move it, set `matchState: ByPlan`, or drop the operator."
    - code: OperatorReplaced
      severity: Error
      cause: "An ID now belongs to a different operator. Without uids, inserting a filter is enough."
      example: "Two counters trade their uids."
      fix: "Set `matchState: ByPlan`, or move the state to its operator."
    - code: ConnectorSwapped
      severity: Error
      cause: "Another source or sink took over the uid, such as `KafkaSource` from `FlinkKafkaConsumer`."
      example: "A `FileSource` replaces a `KafkaSource`, under the same uid."
      fix: "Move it, if it is that pair. Otherwise drop it, and set where the new one starts. A FLIP-27 source or Sink V2 that only moves must keep its simple class name."
    - code: StateShadowed
      severity: Error
      cause: "The savepoint has entries under both the ID and the uid hash of an operator. Flink drops the first."
      example: "An operator keeps its uid, and gets the uid hash of another one that has state."
      fix: "Remove `setUidHash`, or drop the operator."
    - code: StateClaimedTwice
      severity: Error
      cause: "One operator has the saved ID and another has it as its uid hash."
      example: "A new operator gets the uid hash of `count`, which is still in the job."
      fix: "Give the first a uid."
    - code: CoordinatorStateLost
      severity: Error
      cause: "A source is matched by `setUidHash`, which restores its readers but not its enumerator."
      example: "A `KafkaSource` gets a new uid, and `setUidHash` with its old ID."
      fix: "Move its state with `toOperator`, or drop the operator."
    - code: MasterStateLost
      severity: Error
      cause: "A master checkpoint hook is gone."
      example: "A Pravega source, which registers such a hook, is removed."
      fix: "Keep the hook. If the new version has no hooks at all, its identifier can be dropped like a uid."
    - code: UidUnstable
      severity: Error
      cause: "Two runs of `main()` gave an operator different IDs. A warning if it holds no state."
      example: "The code has `.uid(UUID.randomUUID().toString())`."
      fix: "Use a constant uid."
    - code: UidMissing
      severity: Warning
      cause: "Stateful operators have no uid."
      example: "Any SQL job without a compiled plan."
      fix: "Set uids, or `matchState: ByPlan`."

- title: "Parallelism and chains"
  findings:
    - code: MaxParallelismChanged
      severity: Error
      cause: "A configured max parallelism differs from the saved one. Flink checks stateless operators too."
      example: "`setMaxParallelism(128)` becomes `setMaxParallelism(256)`."
      fix: "Set the saved value, or move with `rekey`."
    - code: MaxParallelismAmbiguous
      severity: Error
      cause: "The operators of a chain disagree on max parallelism and none is configured, so Flink picks one by chance. A warning without keyed state."
      example: "Operators that were saved with 64 and with 128 become one chain."
      fix: "Move with `rekey`. Or set the saved value, and break the chain."
    - code: ParallelismTooHigh
      severity: Error
      cause: "The parallelism is above the saved max parallelism."
      example: "The parallelism goes to 200, and the savepoint has a max parallelism of 128."
      fix: "Lower it, or move with `rekey`."
    - code: FinishedOperatorConflict
      severity: Error
      cause: "An operator that has finished is now chained with, or fed by, one that has not."
      example: "A new filter is chained to a bounded source that has read all its input."
      fix: "Break the chain, or drop it."

- title: "State inside an operator"
  findings:
    - code: StateRenamed
      severity: Error
      cause: "A saved state is no longer declared, and a new one of its kind is."
      example: "`new ValueStateDescriptor<>(\"count\", …)` becomes `new ValueStateDescriptor<>(\"seen\", …)`."
      fix: "Move it with `toState`, or drop the state."
    - code: StateRemoved
      severity: Error
      cause: "A saved state is no longer declared, and there is no sign that it is registered later."
      example: "A function no longer registers its state `last-seen`."
      fix: "Keep it, or drop the state."
    - code: StateKindChanged
      severity: Error
      cause: "A state kept its name and changed its kind, as from `ValueState` to `ListState`."
      example: "The state `events` was a `ValueState`, and is now a `ListState`."
      fix: "Use a new name, then copy or drop the old state."
    - code: SerializerIncompatible
      severity: Error
      cause: "Flink's own compatibility check rejects the new value, map key or window serializer."
      example: "A `ValueState<Long>` becomes a `ValueState<String>`."
      fix: "Move it, if a conversion fits. Otherwise keep the type, or drop the operator."
    - code: KeyIncompatible
      severity: Error
      cause: "The key's type changed. Flink never migrates keys."
      example: "`keyBy` returns a `String` where it returned a `Long`."
      fix: "Move with `rekey`, if a conversion fits. Otherwise keep it, or drop the operator."
    - code: StateUnreadable
      severity: Error
      cause: "The saved state names a class that the new jar lacks or cannot load."
      example: "The class `Order` has moved to another package."
      fix: "Move it, if the class is a renamed POJO. Otherwise keep the class, or drop the operator."
    - code: KryoIncompatible
      severity: Error
      cause: "State that Flink 1.x wrote with Kryo would go to Flink 2."
      example: "A class without a default constructor is in state, and the image goes from Flink 1.20 to 2.3."
      fix: "While still on 1.x, make its class a POJO and move it."
    - code: RestoreFails
      severity: Error
      cause: "An operator throws when Flink tells it that it is restored, and a new state of its own is empty. Flink tells that to every operator of a chain with state. Or an operator with state no longer opens, and not for want of a file or a server."
      example: "A new function calls `state.get().iterator().next()` whenever `isRestored()` is true."
      fix: "Correct `open()`, or let `initializeState()` cope with empty state. Accept it if it works on a TaskManager."
    - code: StateLeftOver
      severity: Warning
      cause: "Neither version uses a saved state. Flink carries a dropped state along in later savepoints."
      example: "An earlier release dropped `last-seen`, and it is still in the savepoint."
      fix: "Nothing needs doing."
    - code: StateRevived
      severity: Error
      cause: "The new version declares a state that an earlier upgrade dropped, and would get its stale values. A warning for `savegate rollback`."
      example: "Release 2 drops the state `recent`, and release 3 registers that name again."
      fix: "Use a new name. Accept it to take those values."

- title: "Entries"
  intro: "Both versions have read a sample of the real entries of the snapshot."
  findings:
    - code: FieldRemoved
      severity: Error
      cause: "The new version lacks a field that is saved."
      example: "The POJO `Order` loses its field `coupon`."
      fix: "Keep it, or accept it to lose its values."
    - code: FieldRenamed
      severity: Error
      cause: "The same, and a new field beside it would start empty."
      example: "`Order.price` becomes `Order.unitPrice`."
      fix: "Move it with `toField`, or accept it to lose the values."
    - code: ValueMisread
      severity: Error
      cause: "The new version gets another value from the same bytes."
      example: "A field is renamed in a class that goes through Kryo, so two fields trade their values."
      fix: "Keep the fields and constants in their order. Accept it if your serializer converts on purpose."
    - code: FieldNotStored
      severity: Error
      cause: "A field does not survive being written and read back. Flink never adds one to the saved serializer of a POJO's subclass."
      example: "A subclass of a POJO in state gains a field."
      fix: "Use a new subclass, or write it in your serializer. Accept it if it need not be stored."
    - code: EntriesUnreadable
      severity: Error
      cause: "The new version throws on a saved entry, split, enumerator, writer state or committable."
      example: "A custom serializer gains a header, and still claims to be compatible."
      fix: "Move it, if the finding offers that. Otherwise keep the layout, or drop the operator."
    - code: EntriesDamaged
      severity: Error
      cause: "The running version throws on it too."
      example: "`from` names a jar whose serializer never wrote this state."
      fix: "Correct `from`, or use another snapshot. Accept it if the job never reads that entry."
    - code: KeyMoved
      severity: Error
      cause: "A key hashes to another key group, or has other bytes on RocksDB or ForSt. An enum in a key does so with no change at all."
      example: "The `hashCode` of a key class now includes one more field."
      fix: "Move with `rekey`, once the key's `hashCode` is the same in every JVM. Accept it to start those keys empty."
    - code: TimersUnclaimed
      severity: Error
      cause: "Timers are pending, or could not be counted, and the new version has no `onTimer` for them."
      example: "A `KeyedProcessFunction` with pending timers becomes a `map`."
      fix: "Keep it until they have fired, or accept it."
    - code: PartFileMissing
      severity: Error
      cause: "A `FileSink` would resume a part file on a mounted disk, and that is gone. Only a restore counts one that the job has since committed."
      example: "You restore last week's savepoint, whose in-progress file has since been committed."
      fix: "Use a newer snapshot, or drop the sink. Accept it if the TaskManagers do have it."

- title: "Meaning"
  intro: "The state would be read, and would no longer mean the same."
  findings:
    - code: WindowChanged
      severity: Error
      cause: "A window has another assigner, clock, size, slide, offset, trigger or built-in aggregate, a smaller count, or less lateness for sessions. Open windows would fire wrongly, or never. Another window function, evictor or session gap passes."
      example: "A tumbling window grows from one hour to two."
      fix: "Keep it, or drop the operator. Or accept it."
    - code: QueryChanged
      severity: Error
      cause: "A node of SQL has other keys, aggregates, stored columns, join type, window, time column, `OVER` frame or order. Flink reads them by position. Another TTL, `WHERE`, `HAVING`, alias or sink passes."
      example: "`SELECT MIN(x), MAX(x)` becomes `SELECT MAX(x), MIN(x)`."
      fix: "Move it, if aggregates have only traded places. Otherwise keep them, or drop the operator. Or accept it."
    - code: PatternChanged
      severity: Error
      cause: "A step of a CEP pattern is renamed, removed, moved or inserted, or has other `times`. Partial matches name the steps. Other conditions, `within` and an appended step pass."
      example: "The step `first` is renamed to `start`."
      fix: "Keep them, or drop the operator. Or accept it."
    - code: AggregateChanged
      severity: Error
      cause: "A rolling `sum()`, `min()` or `max()` has another function or field, and would go on from the old results."
      example: "`max(\"price\")` becomes `max(\"quantity\")`."
      fix: "Keep it, or drop the operator. Or accept it."

- title: "Formats and versions"
  findings:
    - code: FormatUnsupported
      severity: Error
      cause: "A canonical savepoint is asked of a job on ForSt or with asynchronous state. The request would fail the job."
      example: "A job on ForSt has `savepoint.format: Canonical`."
      fix: "`savepoint.format: Auto`"
    - code: FormatLosesTimers
      severity: Error
      cause: "A native savepoint omits timers that are kept on the heap. A warning if that is only suspected."
      example: "A job on RocksDB has `timer-service.factory: HEAP` and `savepoint.format: Native`."
      fix: "`savepoint.format: Canonical`. ForSt has no such format: accept it to lose them, which holds until you remove the entry."
    - code: FormatUnreadable
      severity: Error
      cause: "The new state backend cannot read the savepoint's format."
      example: "The backend changes from hashmap to RocksDB, with `savepoint.format: Native`."
      fix: "`savepoint.format: Canonical`, or keep the backend."
    - code: SavepointDrained
      severity: Error
      cause: "The savepoint comes from a stop with drain, so its windows have fired."
      example: "`restoreFrom.path` names the result of `flink stop --drain`."
      fix: "Use another savepoint, or accept it."
    - code: FlinkTooOld
      severity: Error
      cause: "The cluster, or the new version's Flink, is older than 1.18. Or that Flink cannot read the savepoint's metadata version."
      example: "The session cluster runs Flink 1.17."
      fix: "Use a later Flink. Do not downgrade."

- title: "Moves"
  findings:
    - code: StateMoved
      severity: Info
      cause: "An operator's state is moved. The message says how."
      example: "`moveState` gives the state of `count` to `counter`."
      fix: "Nothing needs doing."
    - code: MoveInvalid
      severity: Error
      cause: "An entry names what is not there, a conversion would lose something, or the moved trial does not pass."
      example: "`toState` has a typing error."
      fix: "Correct the entry, or the new version's types."
    - code: MatchAmbiguous
      severity: Error
      cause: "`ByPlan` finds two operators for one state, or one for two."
      example: "The job has two equal windows without uids, and a filter is inserted before them."
      fix: "Paste one of the entries that it lists."
    - code: MoveNeedsCanonical
      severity: Error
      cause: "Keyed state is rewritten into the canonical format, which ForSt and asynchronous state do not have."
      example: "A job on ForSt has an entry with `rekey: true`."
      fix: "Keep the state as it is, and copy it into one of another name in your code."
    - code: MoveFailed
      severity: Error
      cause: "The moved snapshot could not be written. After the stop, the old version comes back."
      example: "The session cluster has no free slot for the rewrite."
      fix: "Remove the cause in the message, then change `retryNonce`."
    - code: MoveUsedUp
      severity: Warning
      cause: "An earlier upgrade has carried this entry out, so it moves nothing."
      example: "The `moveState` entry of the last release is still in Git."
      fix: "Remove it. To move anew, change its `reason`."

- title: "Dropped state"
  findings:
    - code: StateDropped
      severity: Warning
      cause: "A `dropState` entry is used. The message says what is lost."
      example: "`dropState` names the operator `legacy-dedup`."
      fix: "Nothing needs doing."
    - code: WaiverUnused
      severity: Warning
      cause: "A `dropState` entry matches nothing, names state that survives, or cannot excuse the error at hand."
      example: "`dropState` names a uid with a typing error."
      fix: "Remove or correct it."

- title: "What could not be checked"
  intro: "These come only where something that bears on the state has changed, or where the running version is not known. Once you have reviewed that state, you can accept each. If there is no other error, `savegate check` exits with 3."
  findings:
    - code: StateUnchecked
      severity: Error
      cause: "A state's name or type is worked out only as the job runs, the saved states could not be listed, or no key could be sampled."
      example: "A state's name is built from a field of each record."
      fix: "Register the state in `open()`."
    - code: KryoUnchecked
      severity: Error
      cause: "A class goes through Kryo, Java serialization or a serializer of yours, and no sampled entry shows how it is read."
      example: "A state of a Kryo class is empty, and there is no `from`."
      fix: "Name the running version, or leave the class as it was."
    - code: OperatorUnchecked
      severity: Error
      cause: "The code of an operator that was not opened does not show its state: a custom or PyFlink operator, a failed `open()`, or `rehearsal: Disabled`."
      example: "A PyFlink function has changed."
      fix: "Name the running version, or give the probe what `open()` needs."
    - code: ConnectorUnchecked
      severity: Error
      cause: "The same in a legacy source or sink, or in what a sink adds around its writer. Or a connector's serializer could not be tried."
      example: "A `SourceFunction` of your own computes the name of its state."
      fix: "Name the running version. For `savegate check`, give Flink the sink's file system."
    - code: MeaningUnchecked
      severity: Error
      cause: "A window, a SQL node or a pattern has state, and there is no running version to compare it with."
      example: "The first upgrade of a SQL job has no `from`."
      fix: "Name it in `from`, or with `--from-jar`. A restore goes only by Savegate's history of the job, so accept it for a restore."
    - code: InFlightRecords
      severity: Error
      cause: "An unaligned checkpoint holds records in flight, and their edges or types may have changed."
      example: "You restore an unaligned checkpoint, and the new version has one more `keyBy`."
      fix: "Use a savepoint."

- title: "Application clusters"
  findings:
    - code: ProbePodFailed
      severity: Error
      cause: "The probe's pod could not be created, scheduled, pulled or started, or gave no report. The JobManager's would fare no better."
      example: "`to.image` has a tag that does not exist."
      fix: "The message has the reason from Kubernetes. The probe's pod mounts volumes read-only: if an init container or `main()` must write to one, name it in the annotation `savegate.dev/probe-writes` of the JobManager's workload or the `FlinkDeployment`."
    - code: WorkloadChanged
      severity: Error
      cause: "Someone else changed a pod template during the attempt, so what would start is not what was checked. Or a rollout has not finished."
      example: "Argo CD applies the original Deployment during the check."
      fix: "Keep other tools off the templates, and finish or undo the rollout. Then change `retryNonce`."
    - code: OldVersionRevived
      severity: Error
      cause: "The JobManager restarted after the stop's savepoint was written, and the old version may have run again."
      example: "The controller was down for ten minutes during a cluster's first upgrade."
      fix: "Check the output, then use `restoreFrom`."
    - code: NoStandby
      severity: Info
      cause: "The new version's pods could not be started before the stop, so the job is down while they start. The message names the cause: a pod that cannot be scheduled or that crashes, a quota, a NetworkPolicy that does not admit the label `savegate.dev/standby`, or `rbac.standby` being off. There is never a standby for a JobManager that is a Job, for PyFlink, or with `hostNetwork`."
      example: "The namespace's quota has no room for a second set of pods."
      fix: "Remove the cause, or set `standby: Disabled`. `jobmanager.rpc.address` must be a Service's name and `blob.server.port` fixed, and neither may change. If Flink is not in `/opt/flink`, set `FLINK_HOME` in the container's `env`."
    - code: RestartRewinds
      severity: Error
      cause: "Without high availability, a JobManager restart would take the job back to this upgrade's savepoint. Also for a `FlinkDeployment`. `savegate rollback` is never refused for it."
      example: "The JobManager has no `high-availability.type`."
      fix: "Turn on HA. Or keep the savepoint and accept it, which holds until you remove the entry."

- title: "Apache's operator"
  findings:
    - code: WaitingForOperator
      severity: Error
      cause: "The operator's resource does not exist, or the operator has not carried out its spec. A reason for waiting, not a refusal."
      example: "The operator is still starting the `FlinkDeployment`."
      fix: "The message has the operator's own error, if it shows one."
    - code: UnsafeOperatorSetting
      severity: Error
      cause: "The resource has `kubernetes.operator.job.drain-on-savepoint-deletion` or `kubernetes.operator.job.restart.failed`, or `to` changes `high-availability.*` while the job runs."
      example: "The resource has `kubernetes.operator.job.restart.failed: true`."
      fix: "Turn the setting off. To change high availability, suspend the job and resume it with the change."
    - code: UpgradeModeReplaced
      severity: Info
      cause: "`to.spec` has `stateless` or `last-state`, and the job runs in `savepoint` mode."
      example: "You pasted a spec with `upgradeMode: last-state` into `to.spec`."
      fix: "Remove it."
    - code: RedeployNonceSet
      severity: Error
      cause: "The resource has a `savepointRedeployNonce` from elsewhere. Putting it back later would rewind the job."
      example: "Someone once redeployed the job from a savepoint, and the nonce stayed in Git."
      fix: "Remove it, in Git too."
    - code: TargetEdited
      severity: Error
      cause: "Someone else edited or deleted the operator's resource during the attempt."
      example: "Self-heal puts the old image back during the attempt."
      fix: "Keep other tools off its spec, then change `retryNonce`. After the stop, see `DecisionNeeded`: what the operator starts then is not verified."
    - code: TargetRestarted
      severity: Error
      cause: "A job was started after the stop, and not by Savegate. Before the stop, the check runs again."
      example: "The autoscaler rescales the job just as Savegate stops it."
      fix: "Find the cause in the resource's events, and check the job's output."

- title: "Data"
  findings:
    - code: OffsetsExpired
      severity: Error
      cause: "Kafka has deleted records that the snapshot has yet to read. If only one offset is gone, which may be a transaction's marker, it is a warning."
      example: "A job was suspended for longer than its topic's `retention.ms`."
      fix: "Restore a newer snapshot. Accept it to go on without those records."
    - code: TopicRecreated
      severity: Error
      cause: "A saved offset is past the partition's end, or the partition is gone."
      example: "Someone deleted the topic and created it again."
      fix: "Drop the source."
    - code: TopicDropped
      severity: Error
      cause: "The new version does not list a topic that the state holds, and Flink may go on reading it."
      example: "`setTopics(\"orders\", \"returns\")` becomes `setTopics(\"orders\")`."
      fix: "Move it. Or accept it, which holds until you remove the entry."
    - code: OffsetUnpinned
      severity: Error
      cause: "A partition is saved as \"latest\", so what arrives during the downtime is skipped. A warning if the job is down already."
      example: "The source starts at `latest()`, and one partition has had no record yet."
      fix: "Try again once each has had a record. Or accept it, which holds until you remove the entry."
    - code: TopicReadAgain
      severity: Error
      cause: "A rollback would read a topic from its start, since a release has taken its offsets out."
      example: "Release 2 took the topic `returns` out, and you roll back to release 1."
      fix: "Put that version in `to`, without the topic. Or accept it."
    - code: TransactionTimeout
      severity: Error or Warning
      cause: "`transaction.timeout.ms` is below the expected downtime, counted as at least 10 s on a session cluster and 60 s in pods. A warning if it is only below `confirm.timeout`."
      example: "The sink has a timeout of 5 s, and the job will be down for a minute."
      fix: "Raise it. A version that does so gets only the warning. Or accept it, which holds until you remove the entry."
    - code: TransactionAborted
      severity: Error
      cause: "Kafka has aborted a transaction that the snapshot would commit."
      example: "You restore a savepoint whose transaction timed out while the job was down."
      fix: "Restore an earlier snapshot. Accept it to go on without its records."
    - code: TransactionForgotten
      severity: Warning
      cause: "Kafka no longer knows such a transaction, so the sink may fail on it."
      example: "The savepoint is older than the broker's `transactional.id.expiration.ms`."
      fix: "If it does, drop the sink."
    - code: TableAhead
      severity: Error
      cause: "An Iceberg table has commits from after the snapshot."
      example: "You restore yesterday's savepoint, and the job has committed to the table since."
      fix: "Restore a newer one, or roll the table back to the snapshot in `fix`. Or accept it."
    - code: ConnectorUnreachable
      severity: Transient
      cause: "A broker or catalog gave no answer."
      example: "A NetworkPolicy keeps the controller from the brokers."
      fix: "Savegate tries again by itself."
    - code: ConnectorRejected
      severity: Error
      cause: "It turned the request or the login down."
      example: "The password in the Secret is out of date."
      fix: "Correct the entry in `connectors`, its Secret or its rights."
    - code: DataUnchecked
      severity: Warning
      cause: "After the stop, brokers or catalogs did not answer in time."
      example: "A broker restarts while the job is stopped."
      fix: "Nothing needs doing."
    - code: KeepsRestarting
      severity: Warning
      cause: "The running job has failed three times in the last hour."
      example: "The job runs out of memory every quarter of an hour."
      fix: "`savegate history` shows why."
    - code: RecordNotWritten
      severity: Warning
      cause: "The store did not take the attempt's record."
      example: "The bucket's policy lets the controller read and not write."
      fix: "Let the controller write and delete there."
    - code: FreshnessMissed
      severity: Warning
      cause: "A delay was over `freshness.objective`."
      example: "The objective is `1m`, and the job checkpoints every five minutes."
      fix: "Checkpoint more often, or raise it."

- title: "The job and its history"
  findings:
    - code: VersionUnproven
      severity: Error
      cause: "`from` equals `to`, but that version does not build the graph of the running job."
      example: "`from` and `to` both name 2.0, and 1.9 is running."
      fix: "Name the version that runs in `from`. Accept it if you know that it runs."
    - code: JobReplaced
      severity: Error or Warning
      cause: "Error: nothing shows that the job which runs started from one of this job's snapshots. It may lack the state, or be someone else's. Warning: someone else started the job from its own state, or through Apache's operator."
      example: "Someone cancelled the job and submitted another under its name."
      fix: "Error: stop or rename that job. Accept it to have Savegate treat it as this job, and stop it. Warning: if it is another version, recreate the resource with that in `from`."
    - code: CameBackEmpty
      severity: Error
      cause: "The job restarted with no state, or `restoreFrom.path` names a snapshot that it wrote since. No release goes out."
      example: "A JobManager without high availability restarted, and ran the job from nothing."
      fix: "Set `restoreFrom: {latest: true}`. Accept it to give the old state up."
    - code: CameBackStale
      severity: Error
      cause: "The job restarted from an older snapshot. Before a stop, the attempt ends `Failed`. Between attempts this is an alarm, which refuses a release only if a newer verified savepoint has what the job lost."
      example: "A JobManager without high availability restarted from its `--fromSavepoint`."
      fix: "Name that savepoint in `restoreFrom.path`. Accept it to go on from the job as it is."
    - code: AnotherCopyRuns
      severity: Error
      cause: "Someone else started a copy of the job, or another controller wrote to Savegate's history of the job. Savegate stops and starts nothing more."
      example: "A colleague runs `flink run` while the job is stopped for the upgrade."
      fix: "Change `retryNonce` to upgrade that copy, or cancel it and use `restoreFrom`."
    - code: JobRunsElsewhere
      severity: Transient or Error
      cause: "The last run was not seen to end. A restore waits until it has written no checkpoint for two intervals. It is an error if that run takes no checkpoints."
      example: "You apply the manifests to a new cluster while the old one still runs."
      fix: "Make sure that it has ended. Accept it to start at once. That does not help while this cluster shows the run as active."
    - code: NoSnapshotFound
      severity: Transient or Error
      cause: "Savegate's history of the job leads to no intact snapshot, so `restoreFrom.latest` waits. It is an error if a record that is needed cannot be read."
      example: "The job never completed a checkpoint, and has no savepoint."
      fix: "Check `savepoint.directory`, or name a `path`."
    - code: SnapshotOutdated
      severity: Error
      cause: "The job was seen to get past the newest snapshot that is left, or an earlier resource has used the `restoreFrom.path` up. To start from it repeats all output since."
      example: "The job was cancelled without retained checkpoints, and only an old savepoint is left."
      fix: "Name a newer snapshot in `restoreFrom.path`. Accept it to repeat the output."
    - code: CheckpointNotRetained
      severity: Error
      cause: "Flink would delete the checkpoint to start from when the failing job is cancelled, and Savegate has no copy."
      example: "The controller may read the checkpoint directory, and may not write there."
      fix: "Use `restoreFrom: {latest: true}`, and let the controller write to the checkpoint directory. Or name a savepoint. Give the next version `RETAIN_ON_CANCELLATION`."
    - code: JobHasRun
      severity: Error
      cause: "`firstStart` is set, Savegate has no history of the job, and something shows that it may have run."
      example: "The savepoint directory holds a snapshot with this job's operators."
      fix: "Name its snapshot in `restoreFrom.path`. Accept it to start empty."
    - code: JobRewinds
      severity: Error or Info
      cause: "`restoreFrom.rewind` would take a healthy job back. Afterwards, where its state from before is."
      example: "You ask to go back to the savepoint from before a bad deployment."
      fix: "Accept it to repeat the output since that snapshot."
    - code: RestoreFromIgnored
      severity: Info
      cause: "`restoreFrom.path` is used up, or the job is healthy."
      example: "The `restoreFrom.path` of last week's incident is still in Git."
      fix: "Remove it."
    - code: LineNotWritten
      severity: Error
      cause: "The store did not take Savegate's history of the job before the stop, so the job was left running. After the stop, Savegate keeps trying."
      example: "The controller has no right to write below `lines/`."
      fix: "Let the controller list, read and create files below `DIRECTORY/lines/`."
    - code: LineUnreadable
      severity: Error
      cause: "Savegate's history of the job cannot be listed, or its newest file is damaged or from a later release."
      example: "A later release of Savegate wrote that history."
      fix: "Upgrade the controller, or move that file away."

- title: "Policies"
  intro: "Each names its policy. In audit mode, all are warnings."
  findings:
    - code: InvalidPolicy
      severity: Error
      cause: "The policy has a field, selector, time zone or time that cannot be read."
      example: "`schedule.timeZone` is misspelt."
      fix: "Its owner corrects it."
    - code: UidRequired
      severity: Error
      cause: "An operator with state has no uid."
      example: "A new window has no `.uid(…)`."
      fix: "Give it one, with `matchState: ByPlan` for that release."
    - code: RehearsalRequired
      severity: Error
      cause: "`rehearsal: Disabled`."
      example: "An author turns the rehearsal off to get past a slow `open()`."
      fix: "Remove that."
    - code: ExactlyOnceRequired
      severity: Error
      cause: "There are no periodic exactly-once checkpoints."
      example: "The job has `execution.checkpointing.mode: AT_LEAST_ONCE`."
      fix: "Set `execution.checkpointing.interval`, and leave the mode alone."
    - code: CheckpointIntervalTooLong
      severity: Error
      cause: "Checkpoints are rarer than the policy allows."
      example: "The policy allows `5m`, and the job checkpoints every hour."
      fix: "Lower the interval."
    - code: RestartStrategyRequired
      severity: Error
      cause: "The job would not restart after a failure."
      example: "The job has `restart-strategy.type: none`."
      fix: "Set `restart-strategy.type`."
    - code: HighAvailabilityRequired
      severity: Error
      cause: "The JobManager has no high availability."
      example: "The JobManager has no `high-availability.type`."
      fix: "Turn it on."
    - code: DigestRequired
      severity: Error
      cause: "An image or jar has no digest."
      example: "`to.image` is `orders:latest`."
      fix: "Add `@sha256:…`, or `sha256`."
    - code: SourceNotAllowed
      severity: Error
      cause: "The spec names a place that the policy does not list."
      example: "`to.jar` is in a bucket that `allow.jars` does not list."
      fix: "Use one that it does."
    - code: DropStateForbidden
      severity: Error
      cause: "There is a `dropState` entry."
      example: "An author drops an operator under a policy with `forbidDropState`."
      fix: "Keep the state."
    - code: AcceptForbidden
      severity: Error
      cause: "There is an `accept` entry that is not used up."
      example: "An author accepts `FieldRemoved` under a policy with `forbidAccept`."
      fix: "Remove the finding's cause, and the entry."
    - code: OutsideWindow
      severity: Warning
      cause: "No maintenance window is open."
      example: "You merge on Monday, and the window is on Friday night."
      fix: "Wait. The message says until when."
    - code: Frozen
      severity: Warning
      cause: "A freeze is on."
      example: "You merge during the peak season."
      fix: "Wait. The message says until when."
    - code: ApprovalNeeded
      severity: Warning
      cause: "A person must approve the plan."
      example: "The release drops state, and the policy has `when: [DropsState]`."
      fix: "`kubectl savegate approve`."
    - code: Approved
      severity: Info
      cause: "Who approved it."
      example: "An approver ran `kubectl savegate approve`."
      fix: "Nothing needs doing."
    - code: DowntimeTooLong
      severity: Error
      cause: "The expected downtime is over the policy's `maxDowntime`."
      example: "The policy allows `30s`, and the job's state takes two minutes to save and load."
      fix: "Set `cutover: Checkpoint`, move less state, or have the limit raised."

- title: "The attempt"
  findings:
    - code: InvalidSpec
      severity: Error
      cause: "A field is unknown or cannot be read, a number needs quotes, a URI is malformed or of an unknown store, `to.flinkVersion` is not the Flink that would run the job, or `confirm.stableFor` is not below `confirm.timeout`."
      example: "`dropstate` is written for `dropState`."
      fix: "Correct the field that the message names."
    - code: SpecTooLarge
      severity: Error
      cause: "`to` or `from` is over 96 KiB as JSON, or the spec is over 192 KiB."
      example: "`to.args` holds a SQL script of 200 KiB."
      fix: "Put long arguments in a file that the job reads, or in its jar."
    - code: StatelessUpgradeMode
      severity: Error
      cause: "`upgradeMode: stateless` would start the job empty."
      example: "A `FlinkDeployment` has no `upgradeMode`, so the operator's default applies."
      fix: "Set `upgradeMode: savepoint`."
    - code: LastStateUpgradeMode
      severity: Error
      cause: "`upgradeMode: last-state` takes no savepoint."
      example: "A `FlinkDeployment` has `upgradeMode: last-state`."
      fix: "Set `upgradeMode: savepoint`."
    - code: NotAllowed
      severity: Error
      cause: "A `file:` or plain `http:` URI, or the address of a Flink, catalog or broker, that the controller may not use. Or something leads outside a policy's lists, to another namespace's state, or to the controller's own service account or Secrets."
      example: "`to.jar` is `http://artifacts.build.svc/orders.jar`, and the chart's `allow` is empty."
      fix: "Add the `--allow` that the message gives, or use a place, account or Secret of your own."
    - code: NoPreviousVersion
      severity: Error
      cause: "`onFailure` is `Rollback`, and nothing tells which version runs."
      example: "The first upgrade on a session cluster has no `from`."
      fix: "Set `from`, or `onFailure: Hold`."
    - code: NoSavepointDirectory
      severity: Error
      cause: "Neither the resource nor the cluster names one."
      example: "The cluster has no `execution.checkpointing.savepoint-dir`."
      fix: "Set `savepoint.directory`."
    - code: AmbiguousJob
      severity: Error
      cause: "Several running jobs have the name."
      example: "Two running jobs are called `orders`."
      fix: "Use `jobId`."
    - code: Queued
      severity: Transient
      cause: "As many attempts are under way as `--max-concurrent` allows, in all or on this cluster."
      example: "A sync changes 200 resources at once."
      fix: "Wait, or raise it."
    - code: FlinkUnreachable
      severity: Transient
      cause: "Flink's REST API gave no answer."
      example: "The JobManager's pod is restarting."
      fix: "Check the Service or URL, and the credentials."
    - code: FlinkRejected
      severity: Transient or Error
      cause: "Flink turned a request down."
      example: "The session cluster has `web.submit.enable: false`."
      fix: "The message has Flink's reason."
    - code: KubernetesUnreachable
      severity: Transient
      cause: "The API server gave no answer."
      example: "The control plane is being upgraded."
      fix: "Savegate tries again by itself."
    - code: KubernetesRejected
      severity: Transient or Error
      cause: "An object is missing, which may pass, or the API server forbade a request."
      example: "The Service in `target` does not exist."
      fix: "Create the object, or correct the spec or the controller's rights."
    - code: StoreUnreachable
      severity: Transient
      cause: "The object store or jar server gave no answer."
      example: "S3 throttles the controller."
      fix: "Savegate tries again by itself."
    - code: StoreDenied
      severity: Error
      cause: "The store turned the controller's credentials or request down. While Savegate verifies the savepoint of a stopped job, it keeps trying."
      example: "The controller's role lacks `s3:ListBucket`."
      fix: "Give the controller its rights."
    - code: TargetUnusable
      severity: Error
      cause: "The Service, Secret, cluster or workload is not of a form that Savegate can use. For Apache's operator that is a child of a `FlinkBlueGreenDeployment`, a resource without a job or a jar, or a `FlinkDeployment` whose jar is not `local://`."
      example: "The JobManager's command is inside `sh -c '…'`."
      fix: "The finding's `fix` says what to change."
    - code: JarUnavailable
      severity: Error
      cause: "The jar is missing, too large, cut off, or no jar at all."
      example: "The URL leads to a login page."
      fix: "Correct `to.jar`."
    - code: ChecksumMismatch
      severity: Error
      cause: "The jar's SHA-256 is not the one given, or the one that was checked. If it changed while Apache's operator fetched it, the attempt ends `Failed`."
      example: "The build overwrote the jar under its old name."
      fix: "Correct `sha256`, or put the right jar back."
    - code: PreviousVersionUnavailable
      severity: Error, or Warning with `Hold`
      cause: "The running version's jar is gone or was overwritten."
      example: "A lifecycle rule has deleted the jar that is running."
      fix: "Put it back, name a copy with its `sha256` in `from`, or set `onFailure: Hold`."
    - code: TooFewSlots
      severity: Error
      cause: "The new version's parallelism is above the slots that it would have. On a session cluster those are the free slots and the old job's. A session cluster that starts its own TaskManagers or uses the adaptive scheduler is not checked, nor is a `FlinkDeployment`. A job that is down waits for the slots, for up to `savepoint.timeout`."
      example: "The parallelism goes to 8, and the cluster has 4 slots."
      fix: "Lower the parallelism, or add TaskManagers or slots. Or accept it, which holds until you remove the entry."
    - code: LessRecoverable
      severity: Error
      cause: "The new version would lose periodic, exactly-once or retained checkpoints, their directory, restarts, or high availability. A rollback is never refused for it."
      example: "The new version no longer calls `enableCheckpointing`."
      fix: "Put the setting back. Or accept it."
    - code: SettingsKept
      severity: Info
      cause: "The new version gets settings that the job was found with."
      example: "The job was submitted with `flink run -p 2`."
      fix: "To change one, name it in `to`."
    - code: DropStateSpent
      severity: Warning
      cause: "An earlier upgrade succeeded with this `dropState` entry, so it covers nothing."
      example: "The `dropState` entry of the last release is still in Git."
      fix: "Remove it. To consent anew, change its `reason`."
    - code: AcceptUsedUp
      severity: Warning
      cause: "An earlier upgrade used this `accept` entry up, so it covers nothing."
      example: "The `accept` entry of the last release is still in Git."
      fix: "Remove it. To consent anew, change its `reason`."
    - code: AcceptIgnored
      severity: Warning
      cause: "An `accept` entry names a code that cannot be accepted."
      example: "`accept` names `StateRenamed`."
      fix: "Remove it."
    - code: TrialSavepointFailed
      severity: Error
      cause: "Flink could not write a savepoint, or not within the job's `execution.checkpointing.timeout`."
      example: "The TaskManagers have no credentials for the savepoint directory."
      fix: "Make the directory writable for the JobManager and the TaskManagers. For a timeout, `fix` has the ways out."
    - code: SavepointUnsound
      severity: Error
      cause: "`_metadata` is missing or damaged, or a file that it names is missing or has another size. A final savepoint gets 30 s to become readable."
      example: "Flink writes to a volume that the controller does not mount."
      fix: "For a trial: the controller must see the same store as Flink. For a final savepoint: see `DecisionNeeded`."
    - code: CheckInterrupted
      severity: Error
      cause: "During the check the job ended or recovered, another resource acted on it, or the resource was deleted or edited."
      example: "A TaskManager is lost during the trial savepoint."
      fix: "Change `retryNonce`, if no new attempt follows by itself."
    - code: Aborted
      severity: Error
      cause: "Someone ran `savegate abort`."
      example: "An approver turns the plan down."
      fix: "Run `savegate retry` to try the same spec again."
    - code: TimedOut
      severity: Error
      cause: "A step outlasted `savepoint.timeout` or `confirm.timeout`. Savegate keeps waiting for a slow stop, and for a Flink or a store that gives no answer after the stop."
      example: "The new version waits for slots for longer than `confirm.timeout`."
      fix: "Remove the cause in the message, or raise the limit."
    - code: StopFailed
      severity: Error
      cause: "The stop failed. Either the job runs on (`Refused`), or it ended without a savepoint (`Failed`)."
      example: "The final savepoint times out under back pressure."
      fix: "Remove the cause, then change `retryNonce` or see `DecisionNeeded`."
    - code: StoppedUncleanly
      severity: Warning or Info
      cause: "The final savepoint is complete, but the job failed or was lost before it finished. Or it has a `FlinkKafkaConsumer`, and was cancelled. Sinks commit on restore."
      example: "A sink throws as it closes."
      fix: "Nothing needs doing."
    - code: StartRejected
      severity: Error
      cause: "Flink would not take the version."
      example: "The session cluster rejects the jar that it had taken for the check."
      fix: "The message has Flink's reason."
    - code: NotRestored
      severity: Error
      cause: "The job started from something other than the verified savepoint, so it was cancelled."
      example: "The image's entry point adds a `--fromSavepoint` of its own."
      fix: "Find what sets the restore path, or the leftover HA data."
    - code: JobFailed
      severity: Error
      cause: "The started job failed, vanished or finished, or someone cancelled or stopped it. One that finished or was stopped is not rolled back."
      example: "The new version throws on a record, and has no restarts left."
      fix: "The message has its exception, if there is one."
    - code: TooManyRestarts
      severity: Error
      cause: "It restarted more often than `confirm.maxRestarts`."
      example: "The new version throws on its tenth record, after each restart."
      fix: "The message has its exception."
    - code: HistoryLost
      severity: Error
      cause: "The cluster lost the job or its checkpoint history, so Savegate cannot tell whether the job committed output after the savepoint. That can be the old job during the stop, or the started one. The attempt ends `Failed`."
      example: "A JobManager without high availability restarts while the job is being confirmed."
      fix: "Check the output, then see `DecisionNeeded`."
    - code: DecisionNeeded
      severity: Error
      cause: "The attempt ended `Failed`. The message names the newest snapshot and what it would replay."
      example: "The final savepoint is damaged, and the job is down."
      fix: "Its `fix` lists the choices, each with its command. Under GitOps, commit the same change instead."
    - code: FindingsOmitted
      severity: Info
      cause: "The findings do not fit in the status, which takes 100, or 128 KiB."
      example: "Each of 300 operators has lost its uid."
      fix: "`savegate explain` lists them all."
    - code: StatusNotUnderstood
      severity: Event
      cause: "The status has a version, step or field that this release does not know. The controller leaves the resource and its job alone. As an error: a stored attempt has no next step."
      example: "You downgraded the controller."
      fix: "Run the release that wrote the status. For the error, see `DecisionNeeded`."

- title: "Going back, and cutting over"
  findings:
    - code: Reversible
      severity: Info
      cause: "The running version can take back all that the release will write."
      example: "The release only changes a function's logic."
      fix: "Nothing needs doing."
    - code: ReversibleByDropping
      severity: Info
      cause: "The running version can take the job back, without the states, operators, fields or topics that the release adds."
      example: "The release adds a `ValueState`."
      fix: "Nothing needs doing."
    - code: OneWay
      severity: Info
      cause: "Once the release has checkpointed, the running version may not be able to go on from its state. The message says why."
      example: "The release drops an operator, or moves from Flink 1.20 to 2.3."
      fix: "Test the release with more care, or ship the one-way change alone. A policy can require an approval for it."
    - code: RollbackPlan
      severity: Info
      cause: "What a rollback keeps, drops and replays."
      example: "You run `savegate rollback orders --dry-run`."
      fix: "Nothing needs doing."
    - code: StartsEmpty
      severity: Error or Warning
      cause: "The version that a rollback leads to has state that the release did not keep. It is an error if the rollback is automatic, or if the state may only have been renamed."
      example: "Release 2 dropped `legacy-dedup`, and you go back to release 1."
      fix: "Run `savegate rollback`, which goes ahead with a warning. For a renamed state, put that version in `to` with a move."
    - code: CheckpointsStalled
      severity: Error
      cause: "Within `confirm.watchFor`, the release stopped completing checkpoints, so it is rolled back."
      example: "The release blocks on a call to another service, so no barrier gets through."
      fix: "Look for back pressure or a blocked function in the release."
    - code: NotTheRelease
      severity: Warning
      cause: "The version that was brought back fails as the release did."
      example: "The job's database is down."
      fix: "Look at the job's input, and at the systems that it calls."
    - code: RollbackUnsafe
      severity: Error
      cause: "The release has checkpointed, and the version before it cannot go on from there. The job is left as it is."
      example: "A one-way release fails after its first checkpoint."
      fix: "Take one of the choices in `DecisionNeeded`."
    - code: SavepointUsed
      severity: Info
      cause: "`cutover: Checkpoint` cannot serve for this release, so the job is stopped with a savepoint. The message says why."
      example: "The running job does not retain its checkpoints."
      fix: "Nothing needs doing."
    - code: OutputMayRepeat
      severity: Error or Warning
      cause: "A sink without transactions may write some records twice. It is an error with `cutover: Checkpoint`, and a warning after a rollback or a restore. Any sink may repeat output if the cluster lost the job during the stop."
      example: "A job with a JDBC sink has `cutover: Checkpoint`."
      fix: "Use `cutover: Savepoint`. Or accept it, which holds until you remove the entry."
