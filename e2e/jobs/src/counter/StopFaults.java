package counter;

import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.runtime.checkpoint.CheckpointOptions;
import org.apache.flink.runtime.checkpoint.SavepointType;
import org.apache.flink.runtime.state.CheckpointStreamFactory;
import org.apache.flink.streaming.api.operators.OperatorSnapshotFutures;
import org.apache.flink.streaming.api.operators.StreamMap;

/** Upsets a stop, and no other snapshot. It is an operator because a function cannot tell them apart. */
final class StopFaults extends StreamMap<String, String> {
    private static final long serialVersionUID = 1;

    private final String marker;
    private final String hold;
    private final boolean failAfterStop;
    private transient Long stopId;

    StopFaults(String marker, String hold, boolean failAfterStop) {
        super(line -> line);
        this.marker = marker;
        this.hold = hold;
        this.failAfterStop = failAfterStop;
    }

    static void waitWhileExists(String file) throws InterruptedException {
        while (file != null && Files.exists(Path.of(file))) {
            Thread.sleep(100);
        }
    }

    @Override
    public OperatorSnapshotFutures snapshotState(
            long id, long timestamp, CheckpointOptions options, CheckpointStreamFactory streams) throws Exception {
        if (options.getCheckpointType() instanceof SavepointType savepoint && savepoint.isSynchronous()) {
            waitWhileExists(hold);
            if (marker != null && Files.exists(Path.of(marker))) {
                throw new IllegalStateException("the stop was told to fail");
            }
            stopId = id;
        }
        return super.snapshotState(id, timestamp, options, streams);
    }

    @Override
    public void notifyCheckpointComplete(long id) throws Exception {
        if (failAfterStop && stopId != null && stopId == id) {
            throw new IllegalStateException("the job was told to fail after its final savepoint");
        }
        super.notifyCheckpointComplete(id);
    }
}
