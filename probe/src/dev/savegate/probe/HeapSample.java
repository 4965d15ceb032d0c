package dev.savegate.probe;

import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.runtime.state.CompositeKeySerializationUtils;

/**
 * Rewrites sampled key groups of the hashmap backend. They keep their layout, so that both versions read them alike.
 * Each entry becomes a group of its own, as its key may now belong to another.
 */
final class HeapSample {
    private final HeapLayout layout;
    private final Rewrite rewrite;
    private final int prefixBytes;
    private final List<Sample.Entry> rewritten = new ArrayList<>();

    HeapSample(Header saved, Rewrite rewrite, int maxParallelism, ClassLoader loader) throws IOException {
        layout = new HeapLayout(saved, maxParallelism, loader);
        prefixBytes = CompositeKeySerializationUtils.computeRequiredBytesInKeyGroupPrefix(maxParallelism);
        this.rewrite = rewrite;
    }

    void rewrite(Sample.Part sampled) throws IOException {
        boolean isWhole = sampled.isWhole();
        for (Sample.Entry group : sampled.entries) {
            rewriteGroup(group);
        }
        sampled.entries.clear();
        sampled.entries.addAll(rewritten);
        sampled.count = rewritten.size() + (isWhole ? 0 : 1);
    }

    private void rewriteGroup(Sample.Entry group) throws IOException {
        int id = ByteBuffer.wrap(group.key).getInt();
        HeapLayout.Tape in = new HeapLayout.Tape(new DataInputStream(new ByteArrayInputStream(group.value)));
        int state = 0;
        HeapLayout.Entry entry = null;
        try {
            for (int left = rewrite.parts.size(); left > 0; left--) {
                state = in.view.readShort();
                for (int count = in.view.readInt(); count > 0; count--) {
                    entry = new HeapLayout.Entry();
                    layout.read(in, state, entry);
                    add(id, state, entry, false);
                    entry = null;
                }
            }
        } catch (IOException | RuntimeException | OutOfMemoryError thrown) {
            if (!group.cut) {
                throw Conversion.Misfit.of(rewrite.parts.get(state).savedName, thrown);
            }
            if (entry != null) {
                add(id, state, entry, true);
            }
        }
    }

    private void add(int group, int state, HeapLayout.Entry entry, boolean cut) throws IOException {
        Rewrite.Part part = rewrite.parts.get(state);
        if (part.isDropped) {
            return;
        }
        DataOutputSerializer out = new DataOutputSerializer(256);
        int place = rewrite.header.states.indexOf(part.info);
        // Its own state comes last, so that an entry which is cut off ends the group.
        for (int i = 1; i <= rewrite.header.states.size(); i++) {
            out.writeShort((place + i) % rewrite.header.states.size());
            out.writeInt(i == rewrite.header.states.size() ? 1 : 0);
        }
        if (entry.key != null && part.info.isTimers()) {
            group = rewrite.key(part, layout.canonicalKey(group, state, entry));
            out.write(Arrays.copyOfRange(rewrite.key.getCopyOfBuffer(), prefixBytes, rewrite.key.length()));
        } else if (entry.key != null) {
            out.write(entry.namespace);
            group = rewrite.bareKey(entry.key, group, out);
            writeValues(part, entry, cut, out);
        } else if (entry.namespace != null) {
            out.write(entry.namespace);
        }
        rewritten.add(new Sample.Entry(ByteBuffer.allocate(Integer.BYTES).putInt(group).array(), out.getCopyOfBuffer(), cut));
    }

    private void writeValues(Rewrite.Part part, HeapLayout.Entry entry, boolean cut, DataOutputSerializer out) throws IOException {
        if ((part.info.holds("LIST") || part.info.holds("MAP")) && (entry.size > 0 || !cut)) {
            out.writeInt(entry.size);
        }
        for (int i = 0; i < Math.max(entry.mapKeys.size(), entry.values.size()); i++) {
            if (i < entry.mapKeys.size()) {
                rewrite.mapKey(part, entry.mapKeys.get(i), out);
            }
            if (i < entry.values.size()) {
                rewrite.value(part, entry.values.get(i));
                out.write(rewrite.value.getCopyOfBuffer());
            }
        }
    }
}
