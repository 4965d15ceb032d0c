package dev.savegate.probe;

import java.lang.invoke.SerializedLambda;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.flink.api.common.functions.Function;

/**
 * What an operator's code can do, found by following calls from the methods that Flink invokes.
 * A virtual call leads to every class that the operator holds or creates.
 */
final class Code {
    private static final List<String> START_UP = Arrays.asList("open", "initializeState", "setup", "setRuntimeContext");
    private static final List<String> ASKS_IF_RESTORED = Arrays.asList("isRestored", "getRestoredCheckpointId");
    private static final int MOST_METHODS = 20_000;

    /** The strings in its fields and in the code that it can reach. */
    final Set<String> strings = new HashSet<>();
    boolean registersLate;
    boolean asksIfRestored;
    /** Whether it makes a source, sink or format of its own, which it might then open. */
    boolean createsConnector;

    private final ClassFile.Library library;
    private final Set<String> instantiated = new LinkedHashSet<>();
    /** Those, by each of their ancestors. */
    private final Map<String, List<String>> subtypes = new HashMap<>();
    private final Map<ClassFile.Member, String> lambdas = new HashMap<>();
    private final Set<String> flinkClassesToRead = new HashSet<>();
    private final Set<String> ownPackages = new HashSet<>();
    private final List<ClassFile.Member> entries = new ArrayList<>();
    private final List<ClassFile.Member> lateEntries = new ArrayList<>();
    private final List<ClassFile.Member> lateStaticReads = new ArrayList<>();

    Code(ClassFile.Library library, Class<?> operatorType, List<Object> contents) {
        this.library = library;
        if (operatorType != null) {
            // Flink's own operators register everything at start-up, but only opening them shows it.
            enter(operatorType, Classes.isUsers(operatorType.getName()));
        }
        for (Object held : contents) {
            Class<?> type = held.getClass();
            if (held instanceof String) {
                strings.add((String) held);
            } else if (type.isSynthetic() && !Classes.isPlatform(type.getName())) {
                enterLambda(held);
            } else if (!type.isArray() && (Classes.isUsers(type.getName())
                    || held instanceof Function || Classes.isFlinks(type, "Trigger"))) {
                enter(type, true);
            }
        }
        // A class or lambda that is found late can be the target of a call that was seen earlier.
        Set<ClassFile.Method> all;
        int known;
        do {
            known = instantiated.size() + lambdas.size();
            all = new Reach(entries, true).methods;
        } while (instantiated.size() + lambdas.size() > known && all.size() < MOST_METHODS);
        all.forEach(method -> strings.addAll(method.strings));

        // Static initialisers are left out from here on: that of a job's main class may build its sinks.
        for (ClassFile.Method method : new Reach(entries, false).methods) {
            createsConnector |= method.created.stream().anyMatch(this::isConnector);
            asksIfRestored |= method.calls.stream().anyMatch(call -> ASKS_IF_RESTORED.contains(call.name));
        }
        for (ClassFile.Method method : new Reach(lateEntries, false).methods) {
            registersLate |= method.calls.stream().anyMatch(this::registersState);
            lateStaticReads.addAll(method.staticReads);
        }
    }

    /** The state descriptors in static fields that are read after start-up. */
    List<Object> staticDescriptors(ClassLoader loader) throws ClassNotFoundException {
        List<Object> descriptors = new ArrayList<>();
        for (ClassFile.Member field : lateStaticReads) {
            if (field.descriptor.endsWith("StateDescriptor;")) {
                descriptors.add(Classes.staticField(Class.forName(field.owner, true, loader), field.name));
            }
        }
        descriptors.removeIf(descriptor -> descriptor == null);
        return descriptors;
    }

    /** Flink can call whatever overrides a method of its own. */
    private void enter(Class<?> type, boolean countsAsLate) {
        if (!instantiate(type.getName())) {
            return;
        }
        ownPackages.add(organisation(type.getName()));
        for (String ancestor : library.get(type.getName()).lineage()) {
            if (!ancestor.startsWith(Classes.FLINK)) {
                continue;
            }
            // Flink's base classes lead to its whole runtime, and name no state.
            if (!ancestor.contains(".operators.Abstract")) {
                flinkClassesToRead.add(ancestor);
            }
            library.get(ancestor).methods().forEach((signature, method) -> {
                String descriptor = signature.substring(method.name.length());
                ClassFile.Member entry = new ClassFile.Member(type.getName(), method.name, descriptor, false);
                boolean isStartUp = START_UP.contains(method.name);
                if (isStartUp || !method.name.startsWith("<") && isCallback(ancestor, type, signature)) {
                    entries.add(entry);
                    if (countsAsLate && !isStartUp) {
                        lateEntries.add(entry);
                    }
                }
            });
        }
    }

    /** False if the class was known already. */
    private boolean instantiate(String name) {
        boolean isNew = instantiated.add(name);
        if (isNew) {
            library.get(name).lineage().forEach(type -> subtypes.computeIfAbsent(type, key -> new ArrayList<>()).add(name));
        }
        return isNew;
    }

    /** Whether a subtype overrides it. Otherwise it may be just a helper of open(). */
    private boolean isCallback(String declarer, Class<?> type, String signature) {
        for (String other : library.get(type.getName()).lineage()) {
            ClassFile file = library.get(other);
            if (!other.equals(declarer) && file.lineage().contains(declarer) && file.methods().containsKey(signature)) {
                return true;
            }
        }
        return false;
    }

    private void enterLambda(Object lambda) {
        try {
            java.lang.reflect.Method describe = lambda.getClass().getDeclaredMethod("writeReplace");
            describe.setAccessible(true);
            SerializedLambda form = (SerializedLambda) describe.invoke(lambda);
            ClassFile.Member body = new ClassFile.Member(
                    form.getImplClass(), form.getImplMethodName(), form.getImplMethodSignature(), true);
            String implemented = form.getFunctionalInterfaceClass().replace('/', '.');
            ownPackages.add(organisation(body.owner));
            lambdas.put(body, implemented + "." + form.getFunctionalInterfaceMethodName());
            entries.add(body);
            if (implemented.startsWith(Classes.FLINK)) {
                lateEntries.add(body);
            }
        } catch (ReflectiveOperationException | RuntimeException ignored) {
            // Not serializable, so it is not shipped either.
        }
    }

    /** Leaves out Flink's runtime, and libraries that have nothing to do with Flink. */
    private boolean isWorthReading(String name) {
        if (name.startsWith(Classes.FLINK)) {
            return flinkClassesToRead.contains(name) || name.contains(".connector");
        }
        // A connector's project has whole file formats in it, of which only the Flink part can name state.
        boolean isOwn = ownPackages.contains(organisation(name)) && !Connectors.isOfProject(name);
        return Classes.isUsers(name) && (isOwn || library.get(name).knowsFlink);
    }

    /** The first two parts of a class's package, or three after "org.apache". */
    private static String organisation(String name) {
        String[] parts = name.split("\\.");
        int length = Math.min(parts.length - 1, name.startsWith("org.apache.") ? 3 : 2);
        return String.join(".", Arrays.copyOf(parts, length));
    }

    private boolean registersState(ClassFile.Member call) {
        String parameters = call.descriptor.substring(0, call.descriptor.indexOf(')'));
        // A function's context hands out only the broadcast states that were declared.
        boolean onlyLooksUp = call.name.equals("getBroadcastState") && !call.owner.endsWith("OperatorStateStore");
        return (parameters.contains("StateDescriptor;") || parameters.contains("StateDeclaration;"))
                && call.name.matches("get\\w*State\\w*|mergePartitionedState|applyToKeyedState")
                && !onlyLooksUp
                && library.get(call.owner).lineage().stream().anyMatch(type ->
                        type.startsWith(Classes.FLINK) && library.get(type).methods().containsKey(call.signature()));
    }

    private boolean isConnector(String name) {
        return isWorthReading(name) && library.get(name).lineage().stream().anyMatch(Connectors::isConnectorType);
    }

    /** The methods that some entries lead to. */
    private final class Reach {
        final Set<ClassFile.Method> methods = new LinkedHashSet<>();
        private final Deque<ClassFile.Method> pending = new ArrayDeque<>();
        private final Set<String> followed = new HashSet<>();
        private final boolean withInitialisers;

        Reach(List<ClassFile.Member> from, boolean withInitialisers) {
            this.withInitialisers = withInitialisers;
            from.forEach(this::follow);
            while (!pending.isEmpty() && methods.size() < MOST_METHODS) {
                read(pending.remove());
            }
        }

        private void read(ClassFile.Method method) {
            lambdas.putAll(method.lambdas);
            for (String created : method.created) {
                if (!isWorthReading(created)) {
                    continue;
                }
                instantiate(created);
                // Like a lambda, an anonymous class may be called by code that is not read here.
                if (created.matches(".*\\$\\d+")) {
                    library.get(created).methods().values().forEach(this::add);
                }
            }
            method.calls.forEach(this::follow);
            if (withInitialisers) {
                method.staticReads.forEach(field -> initialise(field.owner));
            }
        }

        private void follow(ClassFile.Member call) {
            if (!followed.add(call.virtual + call.owner + "." + call.signature())) {
                return;
            }
            if (isWorthReading(call.owner)) {
                resolve(call.owner, call.signature());
            }
            if (call.virtual) {
                subtypes.getOrDefault(call.owner, Collections.emptyList()).forEach(type -> resolve(type, call.signature()));
                String target = call.owner + "." + call.name;
                lambdas.forEach((body, implemented) -> {
                    if (implemented.equals(target)) {
                        follow(body);
                    }
                });
            }
        }

        private void resolve(String type, String signature) {
            for (String ancestor : library.get(type).lineage()) {
                if (isWorthReading(ancestor) && library.get(ancestor).methods().containsKey(signature)) {
                    add(library.get(ancestor).methods().get(signature));
                    return;
                }
            }
        }

        /** A static field may be inherited, so its value may come from any ancestor. */
        private void initialise(String type) {
            if (isWorthReading(type)) {
                library.get(type).lineage().forEach(ancestor -> resolve(ancestor, "<clinit>()V"));
            }
        }

        private void add(ClassFile.Method method) {
            if (methods.add(method)) {
                pending.add(method);
            }
        }
    }
}
