package dev.savegate.probe;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import org.apache.flink.api.common.typeutils.CompositeTypeSerializerSnapshot;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.common.typeutils.TypeSerializerSnapshot;

/**
 * Finds the conversions of one state. They follow the saved layout through Flink's own containers, so that no class
 * of the old version is needed, and none of them changes a value.
 */
final class Conversions {
    private static final List<String> INTEGERS = Arrays.asList("Byte", "Short", "Int", "Long");

    /** As {@code Class.field}. The gate asks for consent to those that are removed. */
    final Set<String> removed = new TreeSet<>();
    final Set<String> added = new TreeSet<>();
    /** Whether a number gets a wider type, which no conversion undoes. */
    boolean widens;

    private final Map<?, ?> fields;
    private final Set<Object> usedFields = new HashSet<>();
    private final List<?> columns;

    /** @param columns for each column of a row of SQL, its saved place; or null */
    Conversions(Map<?, ?> fields, List<?> columns) {
        this.fields = fields;
        this.columns = columns;
    }

    /** @param path the names of the fields that lead to the value, each with a dot before it */
    Conversion of(TypeSerializerSnapshot<?> saved, TypeSerializer<?> target, String path) throws IOException {
        if (is(saved, "TtlAwareSerializerSnapshot")) {
            return of((TypeSerializerSnapshot<?>) Classes.field(saved, "typeSerializerSnapshot"), target, path);
        } else if (is(saved, "TtlSerializerSnapshot") || Types.hasTtl(target)) {
            return ttl(saved, target, path);
        } else if (is(saved, "PojoSerializerSnapshot") && is(target, "PojoSerializer")) {
            return new PojoConversion(this, saved, target, path);
        } else if (columns != null && is(target, "RowDataSerializer")) {
            return Accumulators.reordered(saved.restoreSerializer(), target, columns);
        }
        Conversion container = saved instanceof CompositeTypeSerializerSnapshot ? container(saved, target, path) : null;
        return container != null ? container : leaf(saved, target, path);
    }

    /** Two keys must not become one, and a saved key must be one that the job can come up with. */
    Conversion ofKey(TypeSerializerSnapshot<?> saved, TypeSerializer<?> target) throws IOException {
        Conversions own = new Conversions(fields, null);
        Conversion conversion = own.of(saved, target, "");
        usedFields.addAll(own.usedFields);
        widens |= own.widens;
        own.removed.addAll(own.added);
        if (!own.removed.isEmpty()) {
            throw new Conversion.Misfit("a key cannot gain or lose a field: " + String.join(", ", own.removed));
        }
        return conversion;
    }

    /** The name under which a POJO's saved field is wanted. An entry counts only where the POJO has that name. */
    String newName(String field, Set<String> present, String... qualifiers) {
        for (Map.Entry<?, ?> entry : fields.entrySet()) {
            String from = (String) entry.getKey();
            String to = ((String) entry.getValue()).replaceFirst(".*\\.", "");
            boolean isIt = from.equals(field) || Arrays.stream(qualifiers).anyMatch(it -> from.equals(it + "." + field));
            if (isIt && present.contains(to)) {
                usedFields.add(from);
                return to;
            }
        }
        return field;
    }

    void checkFieldsAreUsed() throws Conversion.Misfit {
        for (Map.Entry<?, ?> entry : fields.entrySet()) {
            if (!usedFields.contains(entry.getKey())) {
                throw new Conversion.Misfit("no POJO or record has a saved field '" + entry.getKey()
                        + "' and a new one '" + entry.getValue() + "'");
            }
        }
    }

    /** An entry that gets a TTL begins its time now. */
    private Conversion ttl(TypeSerializerSnapshot<?> saved, TypeSerializer<?> target, String path) throws IOException {
        boolean had = is(saved, "TtlSerializerSnapshot");
        boolean has = Types.hasTtl(target);
        Conversion value = of(had ? nested(saved)[1] : saved, Types.withoutTtl(target), path);
        long now = System.currentTimeMillis();
        return (in, out) -> {
            long touched = had ? in.readLong() : now;
            if (has) {
                out.writeLong(touched);
            }
            value.convert(in, out);
        };
    }

    /** Null unless both are the same kind of container. */
    private Conversion container(TypeSerializerSnapshot<?> saved, TypeSerializer<?> target, String path) throws IOException {
        TypeSerializerSnapshot<?>[] parts = nested(saved);
        if (are(saved, target, "List") || are(saved, target, "Set")) {
            return repeated(of(parts[0], part(target, "elementSerializer"), path));
        } else if (are(saved, target, "GenericArray")) {
            return repeated(unless(false, of(parts[0], part(target, "componentSerializer"), path)));
        } else if (are(saved, target, "Map")) {
            Conversion value = unless(true, of(parts[1], part(target, "valueSerializer"), path));
            return repeated(inTurn(Arrays.asList(ofKey(parts[0], part(target, "keySerializer")), value)));
        } else if (are(saved, target, "Nullable") && Classes.field(saved, "nullPaddingLength").equals(0)
                && ((byte[]) Classes.field(target, "padding")).length == 0) {
            return unless(true, of(parts[0], part(target, "originalSerializer"), path));
        }
        Object members = is(target, "TupleSerializerBase") ? Classes.field(target, "fieldSerializers") : null;
        boolean wasTuple = is(saved, "TupleSerializerSnapshot", "ScalaCaseClassSerializerSnapshot");
        if (!wasTuple || members == null || ((Object[]) members).length != parts.length) {
            return null;
        }
        List<Conversion> each = new ArrayList<>();
        for (int i = 0; i < parts.length; i++) {
            each.add(of(parts[i], ((TypeSerializer<?>[]) members)[i], path + ".f" + i));
        }
        return inTurn(each);
    }

    private static Conversion repeated(Conversion element) {
        return (in, out) -> {
            int count = in.readInt();
            out.writeInt(count);
            for (int i = 0; i < count; i++) {
                element.convert(in, out);
            }
        };
    }

    /** A flag, and a value unless the flag is {@code absent}. */
    static Conversion unless(boolean absent, Conversion value) {
        return (in, out) -> {
            boolean flag = in.readBoolean();
            out.writeBoolean(flag);
            if (flag != absent) {
                value.convert(in, out);
            }
        };
    }

    static Conversion inTurn(List<Conversion> parts) {
        return (in, out) -> {
            for (Conversion part : parts) {
                part.convert(in, out);
            }
        };
    }

    /** All entries of a broadcast state, whose values are never null. */
    static Conversion pairs(Conversion key, Conversion value) {
        return repeated(inTurn(Arrays.asList(key, value)));
    }

    @SuppressWarnings("unchecked")
    private Conversion leaf(TypeSerializerSnapshot<?> saved, TypeSerializer<?> target, String path)
            throws Conversion.Misfit {
        TypeSerializer<?> reader = saved.restoreSerializer();
        TypeSerializer<Object> writer = (TypeSerializer<Object>) target;
        String from = primitive(reader);
        String to = primitive(target);
        int width = INTEGERS.indexOf(from);
        if (to.equals("Double") && (from.equals("Float") || width >= 0 && !from.equals("Long"))) {
            widens = true;
            return (in, out) -> out.writeDouble(((Number) reader.deserialize(in)).doubleValue());
        } else if (width >= 0 && width < INTEGERS.indexOf(to)) {
            int bytes = target.getLength();
            widens = true;
            return (in, out) -> {
                long value = ((Number) reader.deserialize(in)).longValue();
                for (int i = bytes - 1; i >= 0; i--) {
                    out.writeByte((int) (value >> 8 * i));
                }
            };
        }
        Class<?> type = Types.writtenClass(reader);
        boolean leavesKryo = type != null && type == Types.writtenClass(target) && is(reader, "KryoSerializer");
        if (!leavesKryo && !Compatibility.fits(saved, target)) {
            throw new Conversion.Misfit((path.isEmpty() ? "its value" : "'" + path.substring(1) + "'") + " was "
                    + Types.name(reader) + " and is now " + Types.name(target) + ", and no conversion would keep every value");
        }
        try {
            // The new header will no longer show what Flink's own migration drops.
            Schemas schemas = new Schemas(saved);
            schemas.compareAvro(new Schemas(target.snapshotConfiguration()));
            removed.addAll(schemas.removed);
            added.addAll(schemas.added);
            if (is(reader, "AvroSerializer") && is(target, "AvroSerializer")) {
                resolveAvro(reader, target);
            }
        } catch (ReflectiveOperationException thrown) {
            throw new Conversion.Misfit("its schemas could not be compared: " + thrown);
        }
        return (in, out) -> writer.serialize(reader.deserialize(in), out);
    }

    /** Flink reads a generic record as it was written, and would write its fields to the wrong places. */
    private static void resolveAvro(TypeSerializer<?> reader, TypeSerializer<?> target) throws ReflectiveOperationException {
        // A serializer makes its Avro reader on first use.
        reader.snapshotConfiguration();
        Classes.call(Classes.field(reader, "reader"), "setExpected", Classes.field(target.snapshotConfiguration(), "schema"));
    }

    private static String primitive(TypeSerializer<?> serializer) {
        return serializer.getClass().getName().replaceFirst("^org.apache.flink.api.common.typeutils.base.(\\w+)Serializer$", "$1");
    }

    static TypeSerializerSnapshot<?>[] nested(TypeSerializerSnapshot<?> snapshot) {
        return ((CompositeTypeSerializerSnapshot<?, ?>) snapshot).getNestedSerializerSnapshots();
    }

    static TypeSerializer<?> part(TypeSerializer<?> container, String field) {
        return (TypeSerializer<?>) Classes.field(container, field);
    }

    private static boolean are(Object saved, Object target, String kind) {
        return is(saved, kind + "SerializerSnapshot") && is(target, kind + "Serializer");
    }

    private static boolean is(Object object, String... flinkTypes) {
        return Classes.isFlinks(object.getClass(), flinkTypes);
    }
}
