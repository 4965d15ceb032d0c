package dev.savegate.probe;

import java.io.DataInputStream;
import java.io.IOException;
import java.util.Arrays;

/** One subtask's keyed entries, key group by key group, as a canonical savepoint has them whatever their layout. */
interface KeyedEntries {
    int END_OF_KEY_GROUP = 0xffff;
    /** In a key's first byte, where another state follows the entry. */
    int STATE_FOLLOWS = 0x80;

    /** @param state its place in the saved header */
    void accept(int state, byte[] key, byte[] value) throws IOException;

    static void read(StateInput in, int maxParallelism, ClassLoader loader, KeyedEntries out) throws IOException {
        Header saved = new Header(in.header(), true, loader);
        if (in.layout.equals("Files")) {
            RocksDbFiles.read(in, saved, maxParallelism, out);
        } else if (in.layout.equals("Stream")) {
            new HeapLayout(saved, maxParallelism, loader).read(in, out);
        } else {
            readCanonical(in, saved, out);
        }
    }

    static void readCanonical(StateInput in, Header saved, KeyedEntries out) throws IOException {
        for (long offset : Arrays.stream(in.offsets).filter(start -> start > 0).sorted().toArray()) {
            DataInputStream group = in.open(offset, saved.compressed);
            for (int state = group.readUnsignedShort(); state != END_OF_KEY_GROUP; ) {
                byte[] key = in.blob(group);
                byte[] value = in.blob(group);
                boolean isLast = (key[0] & STATE_FOLLOWS) != 0;
                key[0] &= (byte) ~STATE_FOLLOWS;
                out.accept(state, key, value);
                state = isLast ? group.readUnsignedShort() : state;
            }
        }
    }
}
