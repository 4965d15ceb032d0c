package dev.savegate.probe;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.functions.Function;
import org.apache.flink.runtime.OperatorIDPair;
import org.apache.flink.runtime.jobgraph.JobVertex;
import org.apache.flink.runtime.jobgraph.OperatorID;
import org.apache.flink.streaming.api.graph.StreamConfig;
import org.apache.flink.streaming.api.graph.StreamNode;
import org.apache.flink.streaming.api.operators.CoordinatedOperatorFactory;
import org.apache.flink.streaming.api.operators.SimpleOperatorFactory;
import org.apache.flink.streaming.api.operators.StreamOperatorFactory;
import org.apache.flink.streaming.api.operators.UserFunctionProvider;

/** One operator of the job graph, and what can be told of it without opening it. */
final class Operator {
    final JobVertex vertex;
    final OperatorIDPair ids;
    final StreamConfig config;
    final StreamNode node;
    final StreamOperatorFactory<?> factory;
    /** Null for an operator that SQL generates, as naming its class would compile it. */
    final Class<?> type;
    final List<Object> contents;

    private Operator(JobVertex vertex, OperatorIDPair ids, StreamConfig config, Program.Job job) {
        this.vertex = vertex;
        this.ids = ids;
        this.config = config;
        node = job.streamGraph.getStreamNode(config.getVertexID());
        factory = node.getOperatorFactory();
        // The two ends of an iteration have no operator.
        boolean hasNoClass = factory == null || Classes.isFlinks(factory.getClass(), "CodeGenOperatorFactory");
        type = hasNoClass ? null : factory.getStreamOperatorClass(job.loader);
        contents = Contents.shipped(factory);
    }

    /** The head of the chain first. */
    static List<Operator> chainOf(JobVertex vertex, Program.Job job) {
        StreamConfig head = new StreamConfig(vertex.getConfiguration());
        Map<OperatorID, StreamConfig> configs = new HashMap<>();
        head.getTransitiveChainedTaskConfigsWithSelf(job.loader).values()
                .forEach(config -> configs.put(config.getOperatorID(), config));
        List<Operator> chain = new ArrayList<>();
        // Flink lists a chain from its end.
        for (OperatorIDPair ids : vertex.getOperatorIDs()) {
            chain.add(0, new Operator(vertex, ids, configs.get(ids.getGeneratedOperatorID()), job));
        }
        return chain;
    }

    String id() {
        return ids.getGeneratedOperatorID().toHexString();
    }

    String uidHash() {
        return ids.getUserDefinedOperatorID().map(OperatorID::toHexString).orElse(null);
    }

    boolean isKeyed() {
        return node.getStateKeySerializer() != null;
    }

    boolean hasAsyncState() {
        return isKeyed() && is("AsyncKeyOrderedProcessingOperator", "AsyncStateProcessingOperator");
    }

    boolean hasCoordinator() {
        return factory instanceof CoordinatedOperatorFactory;
    }

    boolean is(String... flinkTypes) {
        return type != null && Classes.isFlinks(type, flinkTypes);
    }

    String className() throws ReflectiveOperationException {
        if (type != null) {
            return type.getName();
        }
        if (factory == null) {
            return node.getJobVertexClass().getName();
        }
        String generated = (String) Classes.call(Classes.call(factory, "getGeneratedClass"), "getClassName");
        return generated.replaceFirst("\\$\\d+$", "");
    }

    /** The job's own function if there is one, as Flink wraps some in its own. */
    Object function() {
        Object operator = factory instanceof SimpleOperatorFactory
                ? ((SimpleOperatorFactory<?>) factory).getOperator()
                : null;
        Object outer = operator instanceof UserFunctionProvider
                ? ((UserFunctionProvider<?>) operator).getUserFunction()
                : null;
        if (outer != null && Classes.isUsers(outer.getClass().getName())) {
            return outer;
        }
        return contents.stream()
                .filter(held -> held instanceof Function && Classes.isUsers(held.getClass().getName()))
                .filter(held -> !Classes.isFlinks(held.getClass(), "KeySelector"))
                .findFirst()
                .orElse(outer);
    }
}
