package dev.savegate.probe;

import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.UUID;
import org.apache.flink.core.fs.FileSystem;
import org.apache.flink.core.fs.Path;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.runtime.state.KeyGroupRange;
import org.apache.flink.runtime.state.KeyGroupRangeAssignment;

/**
 * One task of src/gate/moves/edits.rs. It streams state files into new ones with Flink's file systems, and leaves
 * its answer beside them. Its memory does not grow with the state.
 */
final class Rewriter {
    private static final int BUFFER_BYTES = 1 << 18;

    private final String directory;
    private final Map<?, ?> task;
    private final Deadline deadline;
    private final ClassLoader loader = Thread.currentThread().getContextClassLoader();
    private final Map<String, Long> read = new TreeMap<>();
    private final Map<String, Long> written = new TreeMap<>();
    private final List<Object> streams = new ArrayList<>();

    private interface Entries {
        void add(int group, byte[] entries, int length) throws IOException;
    }

    private Rewriter(String directory, Map<?, ?> task, Deadline deadline) {
        this.directory = directory;
        this.task = task;
        this.deadline = deadline;
    }

    /** It throws only if it cannot write its answer. */
    static void run(Map<?, ?> order, int index, Deadline deadline) throws IOException {
        String directory = (String) order.get("directory");
        Rewriter rewriter = new Rewriter(directory, (Map<?, ?>) ((List<?>) order.get("tasks")).get(index), deadline);
        Map<String, Object> answer = Json.object("streams", rewriter.streams, "read", rewriter.read, "written", rewriter.written);
        try {
            rewriter.rewrite();
        } catch (Conversion.Misfit misfit) {
            answer.put("error", misfit.getMessage());
        } catch (IOException | RuntimeException | LinkageError | OutOfMemoryError thrown) {
            answer.put("error", Failure.explain(thrown));
        }
        try (OutputStream out = create(directory, "rewritten-" + index + ".json")) {
            out.write(Json.format(answer).getBytes(StandardCharsets.US_ASCII));
        }
    }

    private void rewrite() throws IOException {
        List<?> inputs = (List<?>) task.get("inputs");
        if (task.get("newMaxParallelism") != null) {
            rekey(inputs);
            return;
        }
        for (Object input : inputs) {
            try (StateInput in = new StateInput((Map<?, ?>) input)) {
                Rewrite rewrite = plan(in);
                if (rewrite.header.keyed) {
                    try (KeyedFile out = new KeyedFile(in.subtask, in.firstGroup, in.offsets.length, rewrite.header)) {
                        readKeyed(in, rewrite, rewrite.header, out::add);
                    }
                } else {
                    rewriteLists(in, rewrite);
                }
            }
        }
    }

    private Rewrite plan(StateInput in) throws IOException {
        Header header = new Header(in.header(), (Boolean) task.get("keyed"), loader);
        int before = number("maxParallelism");
        return new Rewrite(header, (Map<?, ?>) task.get("target"), loader, before,
                task.get("newMaxParallelism") == null ? before : number("newMaxParallelism"));
    }

    /** Flink gives a subtask the file of its own number, unless the parallelism changes. */
    private void rekey(List<?> inputs) throws IOException {
        Header joint = null;
        try (Spill spill = new Spill()) {
            for (Object input : inputs) {
                try (StateInput in = new StateInput((Map<?, ?>) input)) {
                    Rewrite rewrite = plan(in);
                    joint = joint == null ? rewrite.header : joint;
                    readKeyed(in, rewrite, joint, spill::add);
                }
            }
            for (int subtask = 0; subtask < number("parallelism"); subtask++) {
                KeyGroupRange range = KeyGroupRangeAssignment.computeKeyGroupRangeForOperatorIndex(
                        number("newMaxParallelism"), number("parallelism"), subtask);
                try (KeyedFile out = new KeyedFile(subtask, range.getStartKeyGroup(), range.getNumberOfKeyGroups(), joint)) {
                    for (int group : range) {
                        checkTime();
                        spill.drain(group, chunk -> out.add(group, chunk, chunk.length));
                    }
                }
            }
        }
    }

    /** {@code joint} gets the states that it lacks. A subtask lists only those that it has registered, in its own order. */
    private void readKeyed(StateInput in, Rewrite rewrite, Header joint, Entries out) throws IOException {
        int[] ids = new int[rewrite.parts.size()];
        for (int i = 0; i < ids.length; i++) {
            ids[i] = rewrite.parts.get(i).isDropped ? -1 : joint.adopt(rewrite.parts.get(i).info);
        }
        long[] counts = new long[ids.length];
        DataOutputSerializer entry = new DataOutputSerializer(256);
        KeyedEntries.read(in, number("maxParallelism"), loader, (state, key, value) -> {
            checkTime();
            Rewrite.Part part = rewrite.parts.get(state);
            if (part.isDropped) {
                return;
            }
            int newGroup;
            try {
                newGroup = rewrite.key(part, key);
                rewrite.value(part, value);
            } catch (IOException | RuntimeException thrown) {
                throw Conversion.Misfit.of(part.savedName, thrown);
            }
            // It is set in each, so that entries can be put in any order.
            rewrite.key.getSharedBuffer()[0] |= (byte) KeyedEntries.STATE_FOLLOWS;
            entry.clear();
            entry.writeShort(ids[state]);
            for (DataOutputSerializer blob : new DataOutputSerializer[] {rewrite.key, rewrite.value}) {
                entry.writeInt(blob.length());
                entry.write(blob.getSharedBuffer(), 0, blob.length());
            }
            out.add(newGroup, entry.getSharedBuffer(), entry.length());
            counts[state]++;
        });
        for (int i = 0; i < counts.length; i++) {
            if (ids[i] >= 0) {
                read.merge(rewrite.parts.get(i).info.name, counts[i], Long::sum);
            }
        }
    }

    private void rewriteLists(StateInput in, Rewrite rewrite) throws IOException {
        List<Object> states = new ArrayList<>();
        try (StateFile out = new StateFile(rewrite.header)) {
            for (Map<?, ?> state : in.states) {
                Rewrite.Part part = rewrite.part((String) state.get("name"));
                if (part.isDropped) {
                    continue;
                }
                List<?> elements = (List<?>) state.get("offsets");
                List<Long> offsets = new ArrayList<>();
                for (Object element : elements) {
                    checkTime();
                    byte[] saved = in.element((Long) element, rewrite.header.compressed);
                    try {
                        rewrite.value(part, saved);
                    } catch (IOException | RuntimeException thrown) {
                        throw Conversion.Misfit.of(part.savedName, thrown);
                    }
                    offsets.add(out.length);
                    out.write(rewrite.value.getSharedBuffer(), rewrite.value.length());
                }
                read.merge(part.info.name, (long) elements.size(), Long::sum);
                written.merge(part.info.name, (long) offsets.size(), Long::sum);
                states.add(Json.object("name", part.info.name, "mode", state.get("mode"), "offsets", offsets));
            }
            streams.add(Json.object("subtask", in.subtask, "file", out.name, "length", out.length, "states", states));
        }
    }

    private void checkTime() throws InterruptedIOException {
        if (deadline.hasPassed() || Thread.currentThread().isInterrupted()) {
            throw new InterruptedIOException("it was cancelled, or took longer than savepoint.timeout");
        }
    }

    private int number(String field) {
        return ((Long) task.get(field)).intValue();
    }

    private static OutputStream create(String directory, String name) throws IOException {
        Path path = new Path(directory, name);
        return new BufferedOutputStream(path.getFileSystem().create(path, FileSystem.WriteMode.OVERWRITE), BUFFER_BYTES);
    }

    /** Its name is new each time, so a rewriter that was given up on spoils nothing. */
    private class StateFile implements AutoCloseable {
        final String name = UUID.randomUUID().toString();
        private final OutputStream out = create(directory, name);
        long length;

        StateFile(Header header) throws IOException {
            byte[] bytes = header.write();
            write(bytes, bytes.length);
        }

        final void write(byte[] bytes, int count) throws IOException {
            out.write(bytes, 0, count);
            length += count;
        }

        @Override
        public void close() throws IOException {
            out.close();
        }
    }

    /** It counts the entries anew, as they pass. */
    private final class KeyedFile extends StateFile {
        private final int subtask;
        private final int firstGroup;
        private final Header header;
        private final Long[] offsets;
        private final long[] counts;
        private int current = -1;

        KeyedFile(int subtask, int firstGroup, int groups, Header header) throws IOException {
            super(header);
            this.subtask = subtask;
            this.firstGroup = firstGroup;
            this.header = header;
            offsets = new Long[groups];
            Arrays.fill(offsets, 0L);
            counts = new long[header.states.size()];
        }

        void add(int group, byte[] entries, int size) throws IOException {
            if (group != current) {
                endGroup();
                if (offsets[group - firstGroup] != 0) {
                    throw new IOException("an entry is not in its key group");
                }
                offsets[group - firstGroup] = length;
                current = group;
            }
            for (DataInputDeserializer in = new DataInputDeserializer(entries, 0, size); in.available() > 0; ) {
                counts[in.readUnsignedShort()]++;
                in.skipBytesToRead(in.readInt());
                in.skipBytesToRead(in.readInt());
            }
            write(entries, size);
        }

        private void endGroup() throws IOException {
            if (current >= 0) {
                write(new byte[] {-1, -1}, Short.BYTES);
            }
        }

        @Override
        public void close() throws IOException {
            endGroup();
            super.close();
            for (int i = 0; i < counts.length; i++) {
                written.merge(header.states.get(i).name, counts[i], Long::sum);
            }
            streams.add(Json.object(
                    "subtask", subtask, "file", name, "length", length, "firstGroup", firstGroup, "offsets", Arrays.asList(offsets)));
        }
    }
}
