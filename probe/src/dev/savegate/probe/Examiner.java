package dev.savegate.probe;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Function;
import java.util.function.Supplier;

/** Gathers the facts about each operator: what it is, what it declares, how it takes saved state. */
final class Examiner {
    private static final long LONGEST_STEP_MILLIS = 30_000;

    private final Request request;
    private final Program.Job job;
    private final Backend backend;
    private final Deadline deadline;
    private final Connectors connectors;
    private final ClassFile.Library library;

    Examiner(Request request, Program.Job job, Backend backend, Deadline deadline) {
        this.request = request;
        this.job = job;
        this.backend = backend;
        this.deadline = deadline;
        connectors = new Connectors(job.streamGraph);
        library = new ClassFile.Library(job.loader);
    }

    Map<String, Object> examine(Operator operator) throws Exception {
        String role = connectors.role(operator);
        Object connector = role.equals("transform") ? null : Connectors.heldBy(operator);
        Object inside = connector != null ? connector : operator.function();
        // As in Flink, state under the uid hash wins.
        String savedId = request.hasHeaders(operator.uidHash()) ? operator.uidHash() : operator.id();
        SavedStates unmoved =
                step("reading the saved state", operator, () -> new SavedStates(request, savedId, job.loader));
        Code code = new Code(library, operator.type, operator.contents);

        Map<String, Object> unchecked = whyNotOpen(operator, role, code);
        Opening opening = null;
        AtomicReference<List<State>> rehearsed = new AtomicReference<>(Collections.emptyList());
        if (unchecked == null) {
            try {
                opening = new Opening((restored, filled) -> Guarded.call(job.loader, stepDeadline(),
                                () -> new Rehearsal(job, backend, operator, restored, filled, rehearsed::set)),
                        code.asksIfRestored && isRestored(operator), unmoved.states);
                rehearsed.set(opening.rehearsal.declared);
            } catch (ExecutionException failed) {
                unchecked = Json.object("why", "openFailed", "error", Failure.explain(failed.getCause()), "threw", true);
            } catch (Guarded.Stuck stuck) {
                unchecked = Json.object("why", "openFailed", "error", "it " + stuck.getMessage());
            }
        }
        Opening opened = opening;
        Supplier<String> whole = () -> Fingerprint.whole(operator, code, job);
        List<Slice> slices = step("reading the code", operator, () -> slices(operator, code, opened));
        Function<SavedStates, Callable<Sliced>> slicing =
                states -> () -> new Sliced(slices, rehearsed.get(), states.states, operator, backend, whole);
        Sliced asSaved = step("reading the code", operator, slicing.apply(unmoved));
        Moving moving = request.move(savedId) == null
                ? null
                : step("moving the sample", operator, () -> new Moving(operator, asSaved.declared, unmoved, request.move(savedId)));
        SavedStates saved = moving == null ? unmoved : moving.saved;
        boolean isUnseen = opened == null ? !Connectors.isFramework(operator) : operator.isKeyed() && saved.key == null;
        String fingerprint = isUnseen ? step("reading the code", operator, whole::get) : null;
        Sliced sliced = saved == unmoved ? asSaved : step("reading the code", operator, slicing.apply(saved));
        List<State> declared = sliced.declared;

        Map<String, Object> facts = Json.object(
                "id", operator.id(),
                "uid", operator.node.getTransformationUID(),
                "uidHash", operator.uidHash(),
                "name", operator.node.getOperatorName(),
                "role", role,
                "class", operator.className(),
                "userClass", inside == null ? null : Classes.stableName(inside.getClass()),
                "connector", ConnectorSettings.of(operator),
                "keyed", operator.isKeyed(),
                "asyncState", operator.hasAsyncState(),
                "hasCoordinator", operator.hasCoordinator(),
                "unchecked", unchecked,
                "registersLate", code.registersLate,
                "restoreFailure", opened == null ? null : opened.failure,
                "fingerprint", fingerprint,
                "channels", step("reading the record types", operator, () -> operator.channels(job.streamGraph)),
                "handlesTimers", operator.handlesTimers(library),
                "setsTimers", operator.setsTimers(code),
                "step", operator.step(inside),
                "conversion", moving == null ? null : moving.report,
                "unreadable", saved.unreadable);
        facts.putAll(step("comparing serializers", operator, () -> compare(operator, sliced, saved, code)));
        if (saved.unreadable != null || Compatibility.hasChanges(facts)) {
            facts.put("convertible", step("moving the sample", operator, () -> Moving.convertible(operator, declared, unmoved)));
        }
        facts.put("meaning", step("describing the state", operator, () -> Meaning.of(operator, job)));
        facts.put("readings",
                step("reading the entries", operator, () -> Readings.of(operator, saved, declared, backend)));
        return facts;
    }

    private Map<String, Object> whyNotOpen(Operator operator, String role, Code code) {
        String why = null;
        if (!role.equals("transform") || Connectors.hidesConnector(operator) || code.createsConnector) {
            why = "connector";
        } else if (!Connectors.isFlinksOwn(operator)) {
            why = "foreignOperator";
        } else if (!request.rehearse) {
            why = "rehearsalOff";
        }
        return why == null ? null : Json.object("why", why);
    }

    /** Flink tells every operator of a chain so if any of them has state. */
    private boolean isRestored(Operator operator) {
        return operator.vertex.getOperatorIDs().stream().anyMatch(ids ->
                request.hasHeaders(ids.getGeneratedOperatorID().toHexString())
                        || ids.getUserDefinedOperatorID().filter(id -> request.hasHeaders(id.toHexString()))
                                .isPresent());
    }

    private List<Slice> slices(Operator operator, Code code, Opening opening) {
        boolean isOpen = opening != null && opening.isComplete;
        List<Object> held = isOpen ? opening.rehearsal.held : operator.contents;
        held.stream().filter(String.class::isInstance).forEach(text -> code.strings.add((String) text));
        if (Connectors.isFramework(operator)) {
            return new ArrayList<>();
        }
        List<Slice> slices = Slicer.slices(code, job.streamGraph.getExecutionConfig(), held, isOpen);
        if (!isOpen) {
            for (Slice known : Slice.ofFlink(operator)) {
                slices.removeIf(slice -> slice.shape().equals(known.shape()));
                slices.add(known);
            }
        }
        return slices;
    }

    private Map<String, Object> compare(Operator operator, Sliced sliced, SavedStates saved, Code code) {
        List<State> declared = sliced.declared;
        List<Object> declaredFacts = new ArrayList<>();
        for (State state : declared) {
            boolean isAdded = !saved.states.isEmpty() && state.namesakeIn(saved.states) == null && !state.kind.equals("Timers");
            declaredFacts.add(Json.object(
                    "name", state.name, "kind", state.kind, "valueType", state.valueType, "origin", sliced.origin(state),
                    "needsItsClasses", isAdded && state.value != null && !Header.needsNoClass(state.value.serializer)));
        }
        List<Object> savedFacts = new ArrayList<>();
        for (State state : saved.states) {
            State heir = state.namesakeIn(declared);
            boolean comparable = heir != null && heir.kind.equals(state.kind);
            List<?> serializers = comparable ? Compatibility.of(state, heir, backend) : Collections.emptyList();
            savedFacts.add(Json.object(
                    "name", state.name,
                    "kind", state.kind,
                    "valueType", state.valueType,
                    "mentioned", code.strings.contains(state.name),
                    "clue", sliced.clue(state),
                    "serializers", serializers));
        }
        Object key = saved.key == null || !operator.isKeyed()
                ? null
                : Compatibility.ofKey(saved.key, operator.node.getStateKeySerializer());
        return Json.object("declared", declaredFacts, "saved", savedFacts, "key", key);
    }

    /** Serializers are the job's code too. */
    private <T> T step(String doing, Operator operator, Callable<T> work)
            throws Failure, InterruptedException {
        try {
            return Guarded.call(job.loader, deadline, work);
        } catch (ExecutionException failed) {
            throw Failure.of(failed.getCause());
        } catch (Guarded.Stuck stuck) {
            throw Failure.unavailable(doing + " of '" + operator.node.getOperatorName() + "' " + stuck.getMessage());
        }
    }

    private Deadline stepDeadline() {
        return deadline.share(1.0 / 3, LONGEST_STEP_MILLIS);
    }
}
