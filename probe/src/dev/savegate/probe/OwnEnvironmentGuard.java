package dev.savegate.probe;

import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.PipelineExecutor;
import org.apache.flink.core.execution.PipelineExecutorFactory;

/**
 * A program that constructs an environment itself would really run its job, sinks and all. Flink
 * asks every registered factory before it picks an executor for one, and this factory objects.
 */
public final class OwnEnvironmentGuard implements PipelineExecutorFactory {
    @Override
    public String getName() {
        return "savegate";
    }

    @Override
    public boolean isCompatibleWith(Configuration configuration) {
        throw refusal();
    }

    @Override
    public PipelineExecutor getExecutor(Configuration configuration) {
        throw refusal();
    }

    private static RuntimeException refusal() {
        return new IllegalStateException("the program would run its job outside the cluster; "
                + "use StreamExecutionEnvironment.getExecutionEnvironment()");
    }
}
