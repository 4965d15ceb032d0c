package dev.savegate.probe;

import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.common.typeutils.TypeSerializerSnapshot;
import org.apache.flink.core.memory.DataInputViewStreamWrapper;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.runtime.state.CompositeKeySerializationUtils;

/** Cuts a key group of the hashmap backend into entries. Only the saved serializers can tell where each part ends. */
final class HeapLayout {
    /** Its parts, with the bytes that they were saved with. A timer is all in its key. */
    static final class Entry {
        byte[] namespace;
        byte[] key;
        /** Of a list or map. */
        int size;
        final List<byte[]> mapKeys = new ArrayList<>();
        /** That of a map begins with whether it is null. */
        final List<byte[]> values = new ArrayList<>();
    }

    private final Header saved;
    private final int prefixBytes;
    private final Part key;
    private final List<Part[]> states = new ArrayList<>();
    private final DataOutputSerializer scratch = new DataOutputSerializer(256);

    HeapLayout(Header saved, int maxParallelism, ClassLoader loader) throws IOException {
        this.saved = saved;
        prefixBytes = CompositeKeySerializationUtils.computeRequiredBytesInKeyGroupPrefix(maxParallelism);
        key = new Part(saved.key, -1, loader);
        for (Header.Info info : saved.states) {
            byte[] value = info.snapshots.get(Header.VALUE);
            states.add(new Part[] {
                info.isTimers() ? null : new Part(info.snapshots.get(Header.NAMESPACE), -1, loader),
                info.holds("MAP") ? new Part(value, 0, loader) : null,
                new Part(value, info.holds("MAP") ? 1 : info.holds("LIST") ? 0 : -1, loader)});
        }
    }

    void read(StateInput in, KeyedEntries out) throws IOException {
        for (int i = 0; i < in.offsets.length; i++) {
            // The group's number comes first, and is never compressed.
            Tape group = new Tape(in.open(in.offsets[i] + Integer.BYTES, saved.compressed));
            for (int left = states.size(); left > 0; left--) {
                int state = group.view.readShort();
                for (int count = group.view.readInt(); count > 0; count--) {
                    Entry entry = new Entry();
                    try {
                        read(group, state, entry);
                    } catch (IOException | RuntimeException thrown) {
                        throw Conversion.Misfit.of(saved.states.get(state).name, thrown);
                    }
                    asCanonical(in.firstGroup + i, state, entry, out);
                }
            }
        }
    }

    /** Where the bytes end early, {@code entry} has the parts that were whole. */
    void read(Tape in, int state, Entry entry) throws IOException {
        Header.Info info = saved.states.get(state);
        Part namespace = states.get(state)[0];
        Part mapKey = states.get(state)[1];
        Part value = states.get(state)[2];
        in.cut();
        if (info.isTimers()) {
            entry.key = value.cutFrom(in);
            return;
        }
        entry.namespace = namespace.cutFrom(in);
        entry.key = key.cutFrom(in);
        entry.size = info.holds("LIST") || info.holds("MAP") ? in.view.readInt() : 1;
        in.cut();
        for (int i = 0; i < entry.size; i++) {
            if (mapKey != null) {
                entry.mapKeys.add(mapKey.cutFrom(in));
            }
            entry.values.add(mapKey != null && in.view.readBoolean() ? in.cut() : value.cutFrom(in));
        }
    }

    private void asCanonical(int group, int state, Entry entry, KeyedEntries out) throws IOException {
        Header.Info info = saved.states.get(state);
        DataOutputSerializer bytes = new DataOutputSerializer(64);
        for (int i = 0; i < entry.mapKeys.size(); i++) {
            bytes.clear();
            bytes.write(canonicalKey(group, state, entry));
            bytes.write(entry.mapKeys.get(i));
            out.accept(state, bytes.getCopyOfBuffer(), entry.values.get(i));
        }
        // An empty list or map has no entry.
        if (info.isTimers() || !info.holds("MAP") && entry.size > 0) {
            for (int i = 0; i < entry.values.size(); i++) {
                if (i > 0) {
                    bytes.writeByte(',');
                }
                bytes.write(entry.values.get(i));
            }
            out.accept(state, canonicalKey(group, state, entry), bytes.getCopyOfBuffer());
        }
    }

    /** Without that of a map. */
    byte[] canonicalKey(int group, int state, Entry entry) throws IOException {
        Part namespace = states.get(state)[0];
        scratch.clear();
        CompositeKeySerializationUtils.writeKeyGroup(group, prefixBytes, scratch);
        boolean isAmbiguous =
                namespace != null && CompositeKeySerializationUtils.isAmbiguousKeyPossible(key.serializer, namespace.serializer);
        for (byte[] part : namespace == null ? new byte[][] {entry.key} : new byte[][] {entry.key, entry.namespace}) {
            scratch.write(part);
            if (isAmbiguous) {
                CompositeKeySerializationUtils.writeVariableIntBytes(part.length, scratch);
            }
        }
        return scratch.getCopyOfBuffer();
    }

    private final class Part {
        final TypeSerializer<?> serializer;
        private final boolean lacksClass;

        /** @param nested which of the snapshot's inner ones is meant, or -1 for itself */
        Part(byte[] bytes, int nested, ClassLoader loader) throws IOException {
            TypeSerializerSnapshot<?> snapshot = Header.snapshot(bytes, loader);
            serializer = (nested < 0 ? snapshot : Conversions.nested(snapshot)[nested]).restoreSerializer();
            lacksClass = !Header.isReadable(bytes, loader);
        }

        byte[] cutFrom(Tape in) throws IOException {
            if (lacksClass) {
                // Unlike reading, copying makes no object.
                scratch.clear();
                serializer.copy(in.view, scratch);
            } else {
                serializer.deserialize(in.view);
            }
            return in.cut();
        }
    }

    /** Keeps the bytes that are read through it. */
    static final class Tape extends InputStream {
        final DataInputViewStreamWrapper view = new DataInputViewStreamWrapper(this);
        private final InputStream in;
        private final ByteArrayOutputStream kept = new ByteArrayOutputStream();

        Tape(DataInputStream in) {
            this.in = in;
        }

        /** Those since the last call. */
        byte[] cut() {
            byte[] bytes = kept.toByteArray();
            kept.reset();
            return bytes;
        }

        @Override
        public int read() throws IOException {
            int next = in.read();
            if (next >= 0) {
                kept.write(next);
            }
            return next;
        }

        @Override
        public int read(byte[] bytes, int offset, int length) throws IOException {
            int count = in.read(bytes, offset, length);
            kept.write(bytes, offset, Math.max(count, 0));
            return count;
        }
    }
}
