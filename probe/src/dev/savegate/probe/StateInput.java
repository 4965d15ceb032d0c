package dev.savegate.probe;

import java.io.BufferedInputStream;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.SequenceInputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import org.apache.flink.core.fs.FSDataInputStream;
import org.apache.flink.core.fs.Path;
import org.apache.flink.runtime.state.SnappyStreamCompressionDecorator;
import org.apache.flink.util.IOUtils;

/** One subtask's stream, as a {@code StateStream} of src/savepoint/document.rs places it. */
final class StateInput extends InputStream {
    private static final int BUFFER_BYTES = 1 << 18;
    /** Flink may write it once for many elements. */
    private static final byte[] SNAPPY_IDENTIFIER = {-1, 6, 0, 0, 's', 'N', 'a', 'P', 'p', 'Y'};

    /** A {@code KeyedLayout} of src/savepoint/snapshot.rs, or null. */
    final String layout;
    final List<Map<?, ?>> files = new ArrayList<>();
    final int subtask;
    final int firstGroup;
    final long[] offsets;
    final List<Map<?, ?>> states = new ArrayList<>();

    private final FSDataInputStream file;
    private final long start;
    /** Each key group or element ends where the next one starts. */
    private final TreeSet<Long> bounds = new TreeSet<>();
    private InputStream buffered;
    private InputStream inflating;
    private long position = -1;
    private long end;

    StateInput(Map<?, ?> stream) throws IOException {
        layout = (String) stream.get("layout");
        ((List<?>) stream.get("files")).forEach(each -> files.add((Map<?, ?>) each));
        subtask = ((Long) stream.get("subtask")).intValue();
        firstGroup = ((Long) stream.get("firstGroup")).intValue();
        offsets = ((List<?>) stream.get("offsets")).stream().mapToLong(Long.class::cast).toArray();
        ((List<?>) stream.get("offsets")).forEach(offset -> bounds.add((Long) offset));
        for (Object state : (List<?>) stream.get("states")) {
            states.add((Map<?, ?>) state);
            ((List<?>) ((Map<?, ?>) state).get("offsets")).forEach(offset -> bounds.add((Long) offset));
        }
        bounds.add((Long) stream.get("length"));
        start = (Long) stream.get("start");
        Path path = new Path((String) stream.get("file"));
        file = path.getFileSystem().open(path);
    }

    byte[] header() throws IOException {
        return element(0, false);
    }

    byte[] element(long offset, boolean compressed) throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        IOUtils.copyBytes(open(offset, compressed), bytes, false);
        return bytes.toByteArray();
    }

    /** Up to the next bound. It is good until the next call. */
    DataInputStream open(long offset, boolean compressed) throws IOException {
        IOUtils.closeQuietly(inflating);
        if (offset != position) {
            file.seek(start + offset);
            buffered = new BufferedInputStream(file, BUFFER_BYTES);
            position = offset;
        }
        end = offset < bounds.last() ? bounds.higher(offset) : offset;
        InputStream range = new BufferedInputStream(this) {
            @Override
            public void close() {}
        };
        if (compressed) {
            range = new SequenceInputStream(new ByteArrayInputStream(SNAPPY_IDENTIFIER), range);
            range = inflating = SnappyStreamCompressionDecorator.INSTANCE.decorateWithCompression(range);
        }
        return new DataInputStream(range);
    }

    /** The error quotes no length, which in damaged bytes could be part of a value. */
    byte[] blob(DataInputStream group) throws IOException {
        int length = group.readInt();
        if (length < 0) {
            throw new IOException("an entry is damaged");
        }
        byte[] bytes = new byte[length];
        group.readFully(bytes);
        return bytes;
    }

    @Override
    public int read() throws IOException {
        byte[] one = new byte[1];
        return read(one, 0, 1) < 0 ? -1 : one[0] & 0xff;
    }

    @Override
    public int read(byte[] bytes, int offset, int length) throws IOException {
        int count = position >= end ? -1 : buffered.read(bytes, offset, (int) Math.min(length, end - position));
        position += Math.max(count, 0);
        return count;
    }

    @Override
    public void close() throws IOException {
        IOUtils.closeQuietly(inflating);
        file.close();
    }
}
