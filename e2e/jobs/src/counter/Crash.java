package counter;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.state.CheckpointListener;

/** A stateless step that throws on a record, again after each restart. */
final class Crash implements MapFunction<String, String>, CheckpointListener {
    private static final long serialVersionUID = 1;

    private enum When {
        NEVER,
        FIRST_RECORD,
        AFTER_CHECKPOINT
    }

    private final When when;
    private final String marker;
    private final String hangMarker;
    private transient boolean checkpointed;

    Crash(String when, String marker, String hangMarker) {
        this.marker = marker;
        this.hangMarker = hangMarker;
        this.when = When.valueOf(when.toUpperCase(Locale.ROOT).replace('-', '_'));
    }

    @Override
    public String map(String line) throws Exception {
        StopFaults.waitWhileExists(hangMarker);
        boolean isMarked = marker != null && new java.io.File(marker).exists();
        if (isMarked || when == When.FIRST_RECORD || (when == When.AFTER_CHECKPOINT && checkpointed)) {
            String said = isMarked ? " " + Files.readString(Path.of(marker)) : "";
            throw new IllegalStateException("the job was told to crash: " + when + said);
        }
        return line;
    }

    @Override
    public void notifyCheckpointComplete(long checkpointId) {
        checkpointed = true;
    }
}
