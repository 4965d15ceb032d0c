package big;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.stream.LongStream;
import org.apache.flink.api.common.typeutils.base.LongSerializer;
import org.apache.flink.api.common.typeutils.base.array.BytePrimitiveArraySerializer;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.runtime.checkpoint.Checkpoints;
import org.apache.flink.runtime.checkpoint.OperatorState;
import org.apache.flink.runtime.checkpoint.OperatorSubtaskState;
import org.apache.flink.runtime.checkpoint.metadata.CheckpointMetadata;
import org.apache.flink.runtime.jobgraph.OperatorID;
import org.apache.flink.runtime.state.IncrementalKeyedStateHandle.HandleAndLocalPath;
import org.apache.flink.runtime.state.IncrementalRemoteKeyedStateHandle;
import org.apache.flink.runtime.state.KeyGroupRange;
import org.apache.flink.runtime.state.KeyGroupRangeAssignment;
import org.apache.flink.runtime.state.KeyGroupRangeOffsets;
import org.apache.flink.runtime.state.KeyGroupsSavepointStateHandle;
import org.apache.flink.runtime.state.KeyedBackendSerializationProxy;
import org.apache.flink.runtime.state.OperatorBackendSerializationProxy;
import org.apache.flink.runtime.state.OperatorStateHandle.Mode;
import org.apache.flink.runtime.state.OperatorStateHandle.StateMetaInfo;
import org.apache.flink.runtime.state.OperatorStreamStateHandle;
import org.apache.flink.runtime.state.RegisteredOperatorStateBackendMetaInfo;
import org.apache.flink.runtime.state.StreamStateHandle;
import org.apache.flink.runtime.state.filesystem.RelativeFileStateHandle;
import org.apache.flink.runtime.state.memory.ByteStreamStateHandle;

/**
 * Large savepoints for the benchmarks, from Flink's own serializers.
 *
 * <pre>
 * operators DIR N    N operators, whose subtasks each name two files that are not written
 * files DIR N        one RocksDB operator with N files of one byte
 * partitions DIR N   one Kafka source with N partitions
 * load DIR           reads _metadata as a JobManager does
 * </pre>
 */
public final class Main {
    private static final int SUBTASKS = 500;
    private static final int KEY_GROUPS = 1024;

    private final Path directory;
    private final List<OperatorState> operators = new ArrayList<>();

    private Main(Path directory) {
        this.directory = directory;
    }

    public static void main(String[] args) throws IOException {
        Main savepoint = new Main(Files.createDirectories(Path.of(args[1])));
        if (args[0].equals("load")) {
            savepoint.load();
            return;
        }
        int count = Integer.parseInt(args[2]);
        switch (args[0]) {
            case "operators" -> {
                for (int i = 0; i < count; i++) {
                    savepoint.addOperator(savepoint::canonical);
                }
            }
            case "files" -> savepoint.addOperator(subtask -> savepoint.rocksDb(subtask, count / SUBTASKS));
            case "partitions" -> savepoint.addOperator(subtask -> kafka(subtask, count / SUBTASKS));
            default -> throw new IllegalArgumentException("unknown command " + args[0]);
        }
        savepoint.store();
    }

    private interface Subtasks {
        OperatorSubtaskState.Builder get(int subtask) throws IOException;
    }

    private void addOperator(Subtasks subtasks) throws IOException {
        String name = "operator " + operators.size();
        OperatorState operator = new OperatorState(name, null, new OperatorID(), SUBTASKS, KEY_GROUPS);
        for (int subtask = 0; subtask < SUBTASKS; subtask++) {
            operator.putState(subtask, subtasks.get(subtask).build());
        }
        operators.add(operator);
    }

    private OperatorSubtaskState.Builder canonical(int subtask) {
        KeyGroupRange groups = keyGroups(subtask);
        long[] offsets = LongStream.range(1, groups.getNumberOfKeyGroups() + 1).map(i -> 400 * i).toArray();
        StateMetaInfo list = new StateMetaInfo(new long[] {200, 300}, Mode.SPLIT_DISTRIBUTE);
        return OperatorSubtaskState.builder()
                .setManagedKeyedState(
                        new KeyGroupsSavepointStateHandle(new KeyGroupRangeOffsets(groups, offsets), file(1 << 20)))
                .setManagedOperatorState(new OperatorStreamStateHandle(Map.of("elements", list), file(1 << 20)));
    }

    private OperatorSubtaskState.Builder rocksDb(int subtask, int files) throws IOException {
        List<HandleAndLocalPath> tables = new ArrayList<>();
        for (int i = 0; i < files; i++) {
            RelativeFileStateHandle table = file(1);
            Files.write(directory.resolve(table.getRelativePath()), new byte[1]);
            tables.add(HandleAndLocalPath.of(table, i + ".sst"));
        }
        DataOutputSerializer header = new DataOutputSerializer(256);
        new KeyedBackendSerializationProxy<>(LongSerializer.INSTANCE, List.of(), false).write(header);
        return OperatorSubtaskState.builder()
                .setManagedKeyedState(new IncrementalRemoteKeyedStateHandle(
                        UUID.randomUUID(), keyGroups(subtask), 1, List.of(), tables, inline(header)));
    }

    private static OperatorSubtaskState.Builder kafka(int subtask, int partitions) throws IOException {
        String state = "SourceReaderState";
        var list = new RegisteredOperatorStateBackendMetaInfo<>(
                state, BytePrimitiveArraySerializer.INSTANCE, Mode.SPLIT_DISTRIBUTE);
        DataOutputSerializer out = new DataOutputSerializer(256);
        new OperatorBackendSerializationProxy(List.of(list.snapshot()), List.of(), false).write(out);
        long[] offsets = new long[partitions];
        for (int i = 0; i < partitions; i++) {
            DataOutputSerializer split = new DataOutputSerializer(64);
            split.writeUTF("orders");
            split.writeInt(subtask * partitions + i);
            split.writeLong(i);
            split.writeLong(Long.MIN_VALUE);
            offsets[i] = out.length();
            // A byte array that holds the serializer's version and another.
            out.writeInt(2 * Integer.BYTES + split.length());
            out.writeInt(0);
            out.writeInt(split.length());
            out.write(split.getCopyOfBuffer());
        }
        StateMetaInfo splits = new StateMetaInfo(offsets, Mode.SPLIT_DISTRIBUTE);
        return OperatorSubtaskState.builder()
                .setManagedOperatorState(new OperatorStreamStateHandle(Map.of(state, splits), inline(out)));
    }

    private static KeyGroupRange keyGroups(int subtask) {
        return KeyGroupRangeAssignment.computeKeyGroupRangeForOperatorIndex(KEY_GROUPS, SUBTASKS, subtask);
    }

    private static StreamStateHandle inline(DataOutputSerializer bytes) {
        return new ByteStreamStateHandle(UUID.randomUUID().toString(), bytes.getCopyOfBuffer());
    }

    private RelativeFileStateHandle file(long size) {
        String name = UUID.randomUUID().toString();
        return new RelativeFileStateHandle(new org.apache.flink.core.fs.Path(directory.toString(), name), name, size);
    }

    private void store() throws IOException {
        try (OutputStream out = new BufferedOutputStream(Files.newOutputStream(directory.resolve("_metadata")))) {
            Checkpoints.storeCheckpointMetadata(new CheckpointMetadata(1, operators, List.of()), out);
        }
    }

    private void load() throws IOException {
        try (var in = new BufferedInputStream(Files.newInputStream(directory.resolve("_metadata")), 1 << 16)) {
            Checkpoints.loadCheckpointMetadata(new DataInputStream(in), Main.class.getClassLoader(), directory.toString());
        }
    }
}
