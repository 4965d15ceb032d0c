/**
 * Describes a version of a job in a short-lived JVM. It reports facts, and the gate judges them.
 *
 * <p>The rehearsal opens Flink's own operators as subtask 0, with empty state. Flink tells every
 * operator of a chain with state that it is restored, and so does the rehearsal. A function that
 * then throws is opened again as on a first start, and with blank entries, to tell a real failure
 * on restore from one for want of saved entries.
 *
 * <p>Other state is found in the bytecode. Calls are followed from the methods that Flink invokes
 * to each registration. The job's own helpers are followed and not run. Strings, type hints, TTLs,
 * Avro schemas and the constructors of serializers are run. An unknown part of a name becomes a
 * wildcard.
 *
 * <p>What remains unknown gets a fingerprint, which covers how it is computed and gives away no
 * argument. Line numbers, the numbers of lambdas, temporary paths and the order of sets do not
 * count. The state passes if both versions have the same fingerprint.
 *
 * <p>Of sampled entries, the report has field names, counts and salted digests. Of an exception in
 * reading one, it has the class and the place, never the message.
 *
 * <p>The probe stops when free memory falls below 32 MiB, and is the kernel's first choice of a
 * process to kill.
 */
package dev.savegate.probe;
