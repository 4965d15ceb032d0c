package dev.savegate.probe;

import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.flink.configuration.CheckpointingOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.fs.Path;
import org.apache.flink.runtime.checkpoint.CheckpointRetentionPolicy;
import org.apache.flink.runtime.jobgraph.tasks.CheckpointCoordinatorConfiguration;
import org.apache.flink.runtime.jobgraph.tasks.JobCheckpointingSettings;
import org.apache.flink.runtime.state.CheckpointStorage;
import org.apache.flink.runtime.state.storage.FileSystemCheckpointStorage;

/** The settings that decide how a job gets over a failure. */
final class Recovery {
    private static final List<String> REST_LISTENER = Arrays.asList(
            "rest.port", "rest.bind-port", "rest.bind-address",
            "security.ssl.enabled", "security.ssl.rest.enabled", "security.ssl.rest.authentication-enabled");

    private Recovery() {}

    static Map<String, Object> of(Program.Job job, Configuration cluster, Request request) {
        JobCheckpointingSettings settings = job.jobGraph.getCheckpointingSettings();
        CheckpointCoordinatorConfiguration checkpoints =
                settings == null ? null : settings.getCheckpointCoordinatorConfiguration();
        boolean periodic = checkpoints != null && checkpoints.getCheckpointInterval() < Long.MAX_VALUE;
        // What main() sets comes too late for the JobManager.
        Configuration started = new Configuration(cluster);
        started.addAll(Configuration.fromMap(request.configuration));
        return Json.object(
                "checkpointRoot", job.configuration.get(CheckpointingOptions.CHECKPOINTS_DIRECTORY),
                "hasJobDirectory", hasJobDirectory(job),
                "checkpointIntervalMillis", periodic ? checkpoints.getCheckpointInterval() : null,
                "exactlyOnce", periodic && checkpoints.isExactlyOnce(),
                "retainsCheckpoints", periodic
                        && checkpoints.getCheckpointRetentionPolicy() == CheckpointRetentionPolicy.RETAIN_ON_CANCELLATION,
                "restartStrategy", restartStrategy(job, periodic),
                "clusterHa", isHighlyAvailable(cluster),
                "jobHa", isHighlyAvailable(started),
                "restListener", REST_LISTENER.stream().map(started.toMap()::get).collect(Collectors.joining(" ")));
    }

    private static boolean hasJobDirectory(Program.Job job) {
        String root = job.configuration.get(CheckpointingOptions.CHECKPOINTS_DIRECTORY);
        String kind = setting(job.configuration, "execution.checkpointing.storage", "state.checkpoint-storage");
        String nests = setting(job.configuration, "execution.checkpointing.create-subdir", "state.checkpoints.create-subdir");
        // In Flink 1, the code can set a storage, or a backend that is one, which outranks the configuration.
        Object storage = Classes.field(job.streamGraph, "checkpointStorage");
        return root != null
                && (kind == null || kind.equals("filesystem"))
                && !"false".equals(nests)
                && !(Classes.field(job.streamGraph, "stateBackend") instanceof CheckpointStorage)
                && (storage == null || storage instanceof FileSystemCheckpointStorage
                        && new Path(root).equals(((FileSystemCheckpointStorage) storage).getCheckpointPath()));
    }

    private static boolean isHighlyAvailable(Configuration configuration) {
        String type = setting(configuration, "high-availability.type", "high-availability");
        return type != null && !type.equals("none") && !type.equals("false");
    }

    private static String restartStrategy(Program.Job job, boolean periodic) {
        // Flink 1 has an older API, which outranks the configuration.
        Object older = Classes.field(job.streamGraph.getExecutionConfig(), "restartStrategyConfiguration");
        String type = older == null ? "Fallback" : older.getClass().getSimpleName();
        if (!type.startsWith("Fallback")) {
            String name = type.replace("RestartStrategyConfiguration", "").replaceAll("(?<=.)([A-Z])", "-$1");
            return name.equals("No") ? "none" : name.toLowerCase(Locale.ROOT);
        }
        type = setting(job.configuration, "restart-strategy.type", "restart-strategy");
        if (type == null) {
            return periodic ? Release.defaultRestartStrategy() : "none";
        }
        boolean hasNoAttempts = type.matches("fixed-?delay")
                && "0".equals(job.configuration.toMap().get("restart-strategy.fixed-delay.attempts"));
        return hasNoAttempts || type.equals("off") || type.equals("disable") ? "none" : type;
    }

    private static String setting(Configuration configuration, String key, String olderKey) {
        Map<String, String> all = configuration.toMap();
        String value = all.getOrDefault(key, all.get(olderKey));
        return value == null ? null : value.trim().toLowerCase(Locale.ROOT);
    }
}
