package dev.savegate.probe;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.common.typeutils.TypeSerializerSnapshot;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.core.memory.DataOutputSerializer;

/** The header of a subtask's state, to be changed and written again. Each serializer's snapshot keeps its bytes. */
final class Header {
    static final String VALUE = "VALUE_SERIALIZER";
    static final String KEY = "KEY_SERIALIZER";
    static final String NAMESPACE = "NAMESPACE_SERIALIZER";
    private static final int SNAPSHOT_FRAME = 2;
    private static final int FIRST_WITH_COMPRESSION = 6;
    private static final int TIMERS = 3;

    static final class Info {
        String name;
        int type;
        /** Whether it is among an operator header's broadcast states. */
        boolean broadcast;
        final Map<String, String> options = new LinkedHashMap<>();
        final Map<String, byte[]> snapshots = new LinkedHashMap<>();

        boolean isTimers() {
            return type == TIMERS;
        }

        /** "LIST" or "MAP", among others. */
        boolean holds(String keyedType) {
            return keyedType.equals(options.get("KEYED_STATE_TYPE"));
        }
    }

    final boolean keyed;
    final boolean compressed;
    final List<Info> states = new ArrayList<>();
    byte[] key;

    private final byte[] bytes;
    private final ClassLoader loader;
    private final int version;

    Header(byte[] bytes, boolean keyed, ClassLoader loader) throws IOException {
        this.bytes = bytes;
        this.keyed = keyed;
        this.loader = loader;
        DataInputDeserializer in = new DataInputDeserializer(bytes);
        version = in.readInt();
        compressed = version >= FIRST_WITH_COMPRESSION && in.readBoolean();
        key = keyed ? cutSnapshot(in) : null;
        for (int list = 0; list < (keyed ? 1 : 2); list++) {
            for (int count = in.readUnsignedShort(); count > 0; count--) {
                Info info = new Info();
                info.name = in.readUTF();
                info.type = in.readInt();
                info.broadcast = list == 1;
                for (int options = in.readInt(); options > 0; options--) {
                    info.options.put(in.readUTF(), in.readUTF());
                }
                for (int roles = in.readInt(); roles > 0; roles--) {
                    info.snapshots.put(in.readUTF(), cutSnapshot(in));
                }
                states.add(info);
            }
        }
    }

    /** Only its class can tell where a snapshot ends. */
    private byte[] cutSnapshot(DataInputDeserializer in) throws IOException {
        int start = in.getPosition();
        DataInputDeserializer rest = new DataInputDeserializer(bytes, start, bytes.length - start);
        try {
            read(rest, loader);
        } catch (IOException | RuntimeException classIsGone) {
            rest.setBuffer(bytes, start, bytes.length - start);
            read(rest, new StandIns(loader));
        }
        in.skipBytesToRead(rest.getPosition() - start);
        return Arrays.copyOfRange(bytes, start, in.getPosition());
    }

    /** The number of that state in this header, to which it is added if need be. */
    int adopt(Info info) {
        for (int i = 0; i < states.size(); i++) {
            if (states.get(i).name.equals(info.name)) {
                return i;
            }
        }
        states.add(info);
        return states.size() - 1;
    }

    /** Of entries that are not compressed. */
    byte[] write() throws IOException {
        DataOutputSerializer out = new DataOutputSerializer(bytes.length);
        out.writeInt(version);
        if (version >= FIRST_WITH_COMPRESSION) {
            out.writeBoolean(false);
        }
        if (keyed) {
            out.write(key);
        }
        for (int list = 0; list < (keyed ? 1 : 2); list++) {
            boolean broadcast = list == 1;
            Info[] infos = states.stream().filter(info -> info.broadcast == broadcast).toArray(Info[]::new);
            out.writeShort(infos.length);
            for (Info info : infos) {
                write(info, out);
            }
        }
        return out.getCopyOfBuffer();
    }

    private static void write(Info info, DataOutputSerializer out) throws IOException {
        out.writeUTF(info.name);
        out.writeInt(info.type);
        out.writeInt(info.options.size());
        for (Map.Entry<String, String> option : info.options.entrySet()) {
            out.writeUTF(option.getKey());
            out.writeUTF(option.getValue());
        }
        out.writeInt(info.snapshots.size());
        for (Map.Entry<String, byte[]> role : info.snapshots.entrySet()) {
            out.writeUTF(role.getKey());
            out.write(role.getValue());
        }
    }

    /** With stand-ins for the classes that are gone. Flink 2 alters a snapshot that it is asked about, so each is new. */
    static TypeSerializerSnapshot<?> snapshot(byte[] bytes, ClassLoader loader) throws IOException {
        return read(new DataInputDeserializer(bytes), isReadable(bytes, loader) ? loader : new StandIns(loader));
    }

    /** Whether the version has each class that the snapshot names. */
    static boolean isReadable(byte[] snapshot, ClassLoader loader) {
        try {
            // Of a field's missing class, only this tells.
            read(new DataInputDeserializer(snapshot), loader).restoreSerializer();
            return true;
        } catch (IOException | RuntimeException classIsGone) {
            return false;
        }
    }

    /** Whether its entries can be passed over by a version that has none of the job's classes. */
    static boolean needsNoClass(TypeSerializer<?> serializer) {
        try {
            return Types.opaque(serializer).isEmpty() && isReadable(bytes(serializer), new StandIns(Header.class.getClassLoader(), true));
        } catch (IOException | RuntimeException | LinkageError needsOne) {
            return false;
        }
    }

    static byte[] bytes(TypeSerializer<?> serializer) throws IOException {
        DataOutputSerializer out = new DataOutputSerializer(256);
        out.writeInt(SNAPSHOT_FRAME);
        TypeSerializerSnapshot.writeVersionedSnapshot(out, serializer.snapshotConfiguration());
        return out.getCopyOfBuffer();
    }

    private static TypeSerializerSnapshot<?> read(DataInputDeserializer in, ClassLoader loader) throws IOException {
        in.skipBytesToRead(Integer.BYTES);
        return TypeSerializerSnapshot.readVersionedSnapshot(in, loader);
    }
}
