package dev.savegate.probe;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.common.typeutils.TypeSerializerSnapshot;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.runtime.state.CompositeKeySerializationUtils;
import org.apache.flink.runtime.state.KeyGroupRangeAssignment;
import org.apache.flink.streaming.api.operators.TimerSerializer;

/**
 * Rewrites one header and the entries under it, as a target of {@link Moving} says. The probe does this to the
 * sample, and the rewriter to all the state.
 */
final class Rewrite {
    /** One state. A conversion is null where the bytes stay. */
    static final class Part {
        String savedName;
        boolean isDropped;
        Header.Info info;
        Conversions conversions;
        Conversion value;
        Conversion mapKey;
        TypeSerializer<Object> namespace;
    }

    final Header header;
    final List<Part> parts = new ArrayList<>();
    /** What the last entry has become. */
    final DataOutputSerializer key = new DataOutputSerializer(64);
    final DataOutputSerializer value = new DataOutputSerializer(256);

    private final ClassLoader loader;
    private final int maxParallelism;
    private final int newMaxParallelism;
    private final boolean rekey;
    private final DataOutputSerializer scratch = new DataOutputSerializer(64);
    private final DataInputDeserializer in = new DataInputDeserializer();
    private TypeSerializer<?> savedKey;
    private TypeSerializer<Object> newKey;
    private Conversion keyConversion;

    Rewrite(Header header, Map<?, ?> target, ClassLoader loader, int maxParallelism, int newMaxParallelism) throws IOException {
        this.header = header;
        this.loader = loader;
        this.maxParallelism = maxParallelism;
        this.newMaxParallelism = newMaxParallelism;
        rekey = header.keyed && target.get("key") != null;
        if (header.keyed) {
            byte[] after = rekey ? Base64.getDecoder().decode((String) target.get("key")) : header.key;
            savedKey = serializer(header.key);
            newKey = serializer(after);
            keyConversion = new Conversions(Collections.emptyMap(), null).ofKey(snapshot(header.key), newKey);
            header.key = after;
        }
        Set<String> names = new HashSet<>();
        for (Header.Info info : header.states) {
            parts.add(plan(info, (Map<?, ?>) ((Map<?, ?>) target.get(header.keyed ? "keyed" : "operator")).get(info.name)));
        }
        parts.stream().filter(part -> part.isDropped).forEach(part -> header.states.remove(part.info));
        for (Header.Info info : header.states) {
            if (!names.add(info.name)) {
                throw new Conversion.Misfit("the savepoint has a state '" + info.name + "' already");
            }
        }
    }

    private Part plan(Header.Info info, Map<?, ?> target) throws IOException {
        Part part = new Part();
        part.info = info;
        part.savedName = info.name;
        part.isDropped = target != null && target.get("name") == null;
        if (part.isDropped) {
            return part;
        }
        if (info.isTimers() && rekey) {
            TypeSerializer<?> namespace = Conversions.nested(snapshot(info.snapshots.get(Header.VALUE)))[1].restoreSerializer();
            info.snapshots.put(Header.VALUE, Header.bytes(new TimerSerializer<>(newKey, namespace)));
        } else if (header.keyed && !info.isTimers()) {
            part.namespace = serializer(info.snapshots.get(Header.NAMESPACE));
        }
        if (target == null) {
            return part;
        }
        info.name = (String) target.get("name");
        Map<?, ?> fields = (Map<?, ?>) target.get("fields");
        part.conversions = new Conversions(fields, (List<?>) target.get("columns"));
        byte[] after = Base64.getDecoder().decode((String) target.get("value"));
        byte[] before = info.snapshots.put(Header.VALUE, after);
        if (info.broadcast) {
            byte[] keyAfter = Base64.getDecoder().decode((String) target.get("key"));
            Conversion keys = part.conversions.ofKey(snapshot(info.snapshots.put(Header.KEY, keyAfter)), serializer(keyAfter));
            part.value = Conversions.pairs(keys, part.conversions.of(snapshot(before), serializer(after), ""));
        } else if (!Arrays.equals(before, after) || !fields.isEmpty() || target.get("columns") != null) {
            planValue(part, snapshot(before), serializer(after));
        }
        return part;
    }

    /** A backend stores each element of a list, and each entry of a map, by itself. */
    static void planValue(Part part, TypeSerializerSnapshot<?> saved, TypeSerializer<?> target) throws IOException {
        if (part.info.holds("LIST")) {
            part.value = part.conversions.of(Conversions.nested(saved)[0], Conversions.part(target, "elementSerializer"), "");
        } else if (part.info.holds("MAP")) {
            part.mapKey = part.conversions.ofKey(Conversions.nested(saved)[0], Conversions.part(target, "keySerializer"));
            TypeSerializer<?> values = Conversions.part(target, "valueSerializer");
            part.value = Conversions.unless(true, part.conversions.of(Conversions.nested(saved)[1], values, ""));
        } else {
            part.value = part.conversions.of(saved, target, "");
        }
    }

    /** Fills {@link #key}, and gives its key group. */
    int key(Part part, byte[] saved) throws IOException {
        in.setBuffer(saved);
        key.clear();
        int prefix = CompositeKeySerializationUtils.computeRequiredBytesInKeyGroupPrefix(maxParallelism);
        int group = CompositeKeySerializationUtils.readKeyGroup(prefix, in);
        if (!rekey && part.mapKey == null) {
            key.write(saved);
            return group;
        }
        long due = part.info.isTimers() ? in.readLong() : 0;
        Object converted = convertKey();
        group = rekey ? KeyGroupRangeAssignment.assignToKeyGroup(converted, newMaxParallelism) : group;
        CompositeKeySerializationUtils.writeKeyGroup(
                group, CompositeKeySerializationUtils.computeRequiredBytesInKeyGroupPrefix(newMaxParallelism), key);
        if (part.info.isTimers()) {
            key.writeLong(due);
            newKey.serialize(converted, key);
        } else {
            boolean wasAmbiguous = CompositeKeySerializationUtils.isAmbiguousKeyPossible(savedKey, part.namespace);
            boolean isAmbiguous = CompositeKeySerializationUtils.isAmbiguousKeyPossible(newKey, part.namespace);
            if (wasAmbiguous) {
                CompositeKeySerializationUtils.readVariableIntBytes(in, in.getPosition() - prefix);
            }
            Object namespace = CompositeKeySerializationUtils.readNamespace(part.namespace, in, wasAmbiguous);
            CompositeKeySerializationUtils.writeKey(converted, newKey, key, isAmbiguous);
            CompositeKeySerializationUtils.writeNameSpace(namespace, part.namespace, key, isAmbiguous);
        }
        if (part.mapKey != null) {
            part.mapKey.convert(in, key);
            checkEnd();
        } else if (!part.info.isTimers() && !part.info.holds("MAP")) {
            checkEnd();
        }
        key.write(saved, in.getPosition(), in.available());
        return group;
    }

    /** Writes a key that has nothing around it, and gives its key group. */
    int bareKey(byte[] saved, int group, DataOutputSerializer out) throws IOException {
        if (!rekey) {
            out.write(saved);
            return group;
        }
        in.setBuffer(saved);
        Object converted = convertKey();
        newKey.serialize(converted, out);
        return KeyGroupRangeAssignment.assignToKeyGroup(converted, newMaxParallelism);
    }

    void mapKey(Part part, byte[] saved, DataOutputSerializer out) throws IOException {
        if (part.mapKey == null) {
            out.write(saved);
        } else {
            part.mapKey.convert(new DataInputDeserializer(saved), out);
        }
    }

    private Object convertKey() throws IOException {
        scratch.clear();
        keyConversion.convert(in, scratch);
        return newKey.deserialize(new DataInputDeserializer(scratch.getSharedBuffer(), 0, scratch.length()));
    }

    /** Fills {@link #value}, from that of a keyed entry or from an element of operator state. */
    void value(Part part, byte[] saved) throws IOException {
        value.clear();
        if (part.value == null) {
            value.write(saved);
            return;
        }
        if (part.info.holds("MAP") && saved.length > 0 && saved[0] != 0) {
            // The heap writes a null after the flag that says so, and nothing reads it.
            value.writeBoolean(true);
            return;
        }
        in.setBuffer(saved);
        part.value.convert(in, value);
        while (part.info.holds("LIST") && in.available() > 0) {
            // A comma.
            value.writeByte(in.readByte());
            part.value.convert(in, value);
        }
        checkEnd();
    }

    private void checkEnd() throws Conversion.Misfit {
        if (in.available() > 0) {
            throw new Conversion.Misfit("the new version's classes read only a part of it");
        }
    }

    Part part(String savedName) throws Conversion.Misfit {
        return parts.stream().filter(part -> part.savedName.equals(savedName)).findFirst()
                .orElseThrow(() -> new Conversion.Misfit("the header lacks the state '" + savedName + "'"));
    }

    private TypeSerializerSnapshot<?> snapshot(byte[] bytes) throws IOException {
        return Header.snapshot(bytes, loader);
    }

    @SuppressWarnings("unchecked")
    private TypeSerializer<Object> serializer(byte[] snapshot) throws IOException {
        return (TypeSerializer<Object>) snapshot(snapshot).restoreSerializer();
    }
}
