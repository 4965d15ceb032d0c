package dev.savegate.probe;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Base64;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import org.apache.flink.api.common.typeutils.TypeSerializer;

/**
 * Works out how one operator's state is to be rewritten, and does that to its headers and its sample. The rest of the
 * probe then examines those, so the gate compares the moved values with what the old version read.
 */
final class Moving {
    /** As src/gate/moves/mod.rs takes it. */
    final Map<String, Object> report = new LinkedHashMap<>();
    /** The same as before, if it cannot be done. */
    SavedStates saved;

    private final Operator operator;
    private final List<State> declared;
    private final Map<?, ?> order;
    private final Set<String> dropped = new TreeSet<>();
    private final Map<String, String> renamed = new HashMap<>();
    private final Map<String, Map<String, Object>> keyedTargets = new HashMap<>();
    private final Map<String, Map<String, Object>> operatorTargets = new HashMap<>();
    /** Each header adds the subclasses that it knows to these. */
    private final Map<State, TypeSerializer<?>> serializers = new HashMap<>();
    private final Map<State, Conversions> conversions = new HashMap<>();
    private Accumulators accumulators;

    /** @param order a {@code Rewrite} of src/gate/moves/mod.rs */
    Moving(Operator operator, List<State> declared, SavedStates saved, Map<?, ?> order) throws InterruptedException {
        this.operator = operator;
        this.declared = declared;
        this.order = order;
        this.saved = saved;
        try {
            Map<String, Object> target = target();
            this.saved = rewritten(target);
            report.putAll(Json.object("target", target, "renamed", renamed, "dropped", dropped,
                    "widens", conversions.values().stream().anyMatch(each -> each.widens)));
        } catch (Conversion.Misfit misfit) {
            report.put("error", misfit.getMessage());
        } catch (IOException | RuntimeException | LinkageError thrown) {
            report.put("error", Failure.explain(thrown));
        }
    }

    /** The states, and the key, that this would not fail on. */
    static Set<String> convertible(Operator operator, List<State> declared, SavedStates saved) throws InterruptedException {
        Set<String> names = new TreeSet<>();
        for (State state : declared) {
            Map<String, Object> states = Json.object(state.name, Json.object("fields", Collections.emptyMap()));
            if (new Moving(operator, declared, saved, Json.object("states", states)).saved != saved) {
                names.add(state.name);
            }
        }
        Map<String, Object> rekey = Json.object("rekey", true, "states", Collections.emptyMap());
        // One missing class makes a whole header unreadable, and it need not be the key's.
        Map<String, Object> values = Json.object("allStates", true, "states", Collections.emptyMap());
        boolean keyFits = saved.unreadable != null && new Moving(operator, declared, saved, values).saved.unreadable == null;
        if (operator.isKeyed() && !keyFits && new Moving(operator, declared, saved, rekey).changesKey(saved)) {
            names.add(Reading.KEY);
        }
        return names;
    }

    private boolean changesKey(SavedStates before) {
        return saved != before && saved.key != null
                && (before.key == null || !Types.nameWithFields(before.key.serializer).equals(Types.nameWithFields(saved.key.serializer)));
    }

    private Map<String, Object> target() throws IOException {
        boolean rekey = Boolean.TRUE.equals(order.get("rekey"));
        if (order.get("aggregates") != null) {
            accumulators = new Accumulators(operator, (List<?>) order.get("aggregates"));
        }
        if (rekey && !operator.isKeyed()) {
            throw new Conversion.Misfit("the new version's operator has no key");
        }
        Set<?> unseen = new TreeSet<>(((Map<?, ?>) order.get("states")).keySet());
        for (boolean keyed : new boolean[] {true, false}) {
            boolean all = Boolean.TRUE.equals(order.get("allStates")) || keyed && rekey;
            for (byte[] bytes : saved.headers(keyed)) {
                for (Header.Info info : new Header(bytes, keyed, saved.loader).states) {
                    if (accumulators != null) {
                        Accumulators.checkKnown(info);
                    }
                    Map<?, ?> wish = (Map<?, ?>) ((Map<?, ?>) order.get("states")).get(info.name);
                    if (wish == null && isToGo(info, keyed)) {
                        dropped.add(info.name);
                        (keyed ? keyedTargets : operatorTargets).put(info.name, Json.object());
                    } else if (!info.isTimers() && (wish != null || all)) {
                        unseen.remove(info.name);
                        plan(info, keyed, wish);
                    }
                }
            }
        }
        if (!unseen.isEmpty()) {
            throw new Conversion.Misfit("it has no state '" + unseen.iterator().next() + "'");
        }
        for (Conversions each : conversions.values()) {
            each.checkFieldsAreUsed();
        }
        String key = rekey ? encode(operator.node.getStateKeySerializer()) : null;
        return Json.object("key", key, "keyed", keyedTargets, "operator", operatorTargets);
    }

    /** A version that lacks a state's classes cannot be using it. */
    private boolean isToGo(Header.Info info, boolean keyed) {
        if (order.get("stale") != null && ((List<?>) order.get("stale")).contains(info.name)) {
            return true;
        }
        return Boolean.TRUE.equals(order.get("dropsUnreadable"))
                && !info.isTimers()
                && declared.stream().noneMatch(state -> state.name.equals(info.name) && state.keyed == keyed)
                && !Header.isReadable(info.snapshots.get(Header.VALUE), saved.loader);
    }

    private void plan(Header.Info info, boolean keyed, Map<?, ?> wish) throws IOException {
        String name = wish != null && wish.get("name") != null ? (String) wish.get("name")
                : accumulators != null ? accumulators.newName(info.name) : info.name;
        State heir = declared.stream().filter(state -> state.name.equals(name) && state.keyed == keyed).findFirst().orElse(null);
        if (heir == null && wish == null && name.equals(info.name)) {
            return;
        }
        // The views within an accumulator are registered only by its generated code.
        boolean isView = heir == null && wish == null;
        if (!isView && (heir == null || !heir.kind.equals(State.kindOf(info)))) {
            throw new Conversion.Misfit("the new version declares no " + State.kindOf(info) + " state '" + name + "'");
        }
        Map<?, ?> fields = wish == null ? Collections.emptyMap() : (Map<?, ?>) wish.get("fields");
        List<?> columns = accumulators != null && Accumulators.areIn(info.name) ? accumulators.columns : null;
        Map<String, Object> target = Json.object("name", name, "fields", fields, "columns", columns);
        target.put("value", isView ? Base64.getEncoder().encodeToString(info.snapshots.get(Header.VALUE)) : encode(fit(info, heir, fields, columns)));
        if (info.broadcast) {
            target.put("key", encode(heir.mapKey.serializer));
        }
        (keyed ? keyedTargets : operatorTargets).put(info.name, target);
        renamed.put(info.name, name);
    }

    /** The heir's serializer, once a conversion to it is found. */
    private TypeSerializer<?> fit(Header.Info info, State heir, Map<?, ?> fields, List<?> columns) throws IOException {
        State.Part whole = heir.keyed && heir.collection != null ? heir.collection : heir.value;
        TypeSerializer<?> serializer = serializers.computeIfAbsent(heir, state -> whole.serializer.duplicate());
        Rewrite.Part part = new Rewrite.Part();
        part.info = info;
        part.conversions = conversions.computeIfAbsent(heir, state -> new Conversions(fields, columns));
        try {
            Rewrite.planValue(part, Header.snapshot(info.snapshots.get(Header.VALUE), saved.loader), serializer);
        } catch (Conversion.Misfit misfit) {
            throw new Conversion.Misfit("in '" + info.name + "', " + misfit.getMessage());
        }
        return serializer;
    }

    private SavedStates rewritten(Map<String, Object> target) throws IOException, InterruptedException {
        Sample sample = saved.sample();
        int groups = sample == null ? 1 : sample.maxParallelism;
        List<List<byte[]>> headers = new ArrayList<>();
        List<List<Rewrite>> rewrites = new ArrayList<>();
        for (boolean keyed : new boolean[] {true, false}) {
            headers.add(new ArrayList<>());
            rewrites.add(new ArrayList<>());
            for (byte[] bytes : saved.headers(keyed)) {
                Rewrite rewrite = new Rewrite(new Header(bytes, keyed, saved.loader), target, saved.loader, groups, groups);
                headers.get(keyed ? 0 : 1).add(rewrite.header.write());
                rewrites.get(keyed ? 0 : 1).add(rewrite);
            }
        }
        for (Sample.Part part : sample == null ? Collections.<Sample.Part>emptyList() : sample.parts) {
            if (part.layout.equals("keyed") || part.layout.equals("operator")) {
                rewrite(part, rewrites.get(part.layout.equals("keyed") ? 0 : 1).get(part.header));
            } else if (part.layout.equals("heap")) {
                Header before = new Header(saved.headers(true).get(part.header), true, saved.loader);
                new HeapSample(before, rewrites.get(0).get(part.header), groups, saved.loader).rewrite(part);
            }
        }
        Map<String, Conversions> byName = new HashMap<>();
        conversions.forEach((state, each) -> byName.put(state.name, each));
        return saved.with(headers.get(0), headers.get(1), sample, byName);
    }

    private void rewrite(Sample.Part sampled, Rewrite rewrite) throws IOException {
        boolean isNamed = sampled.state instanceof String;
        if (isNamed && rewrite.parts.stream().noneMatch(part -> part.savedName.equals(sampled.state))) {
            return;
        }
        Rewrite.Part part = isNamed ? rewrite.part((String) sampled.state) : rewrite.parts.get(((Long) sampled.state).intValue());
        sampled.state = isNamed ? part.info.name : (Object) (long) rewrite.header.states.indexOf(part.info);
        if (part.isDropped) {
            sampled.entries.clear();
        }
        for (Sample.Entry entry : sampled.entries) {
            try {
                if (rewrite.header.keyed) {
                    rewrite.key(part, entry.key);
                    entry.key = rewrite.key.getCopyOfBuffer();
                }
                rewrite.value(part, entry.value);
            } catch (IOException | RuntimeException | OutOfMemoryError thrown) {
                if (!entry.cut) {
                    throw Conversion.Misfit.of(part.savedName, thrown);
                }
            }
            entry.value = rewrite.value.getCopyOfBuffer();
        }
    }

    private static String encode(TypeSerializer<?> serializer) throws IOException {
        return Base64.getEncoder().encodeToString(Header.bytes(serializer));
    }
}
