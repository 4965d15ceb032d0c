package dev.savegate.probe;

import java.util.stream.Stream;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.PipelineExecutor;
import org.apache.flink.core.execution.PipelineExecutorFactory;
import org.apache.flink.core.execution.PipelineExecutorServiceLoader;

/** Gets every execute() of an environment, whichever executor its configuration asks for. */
abstract class SoleExecutor implements PipelineExecutorServiceLoader, PipelineExecutorFactory, PipelineExecutor {
    static final String NAME = "embedded";

    @Override
    public PipelineExecutorFactory getExecutorFactory(Configuration ignored) {
        return this;
    }

    @Override
    public Stream<String> getExecutorNames() {
        return Stream.of(NAME);
    }

    @Override
    public String getName() {
        return NAME;
    }

    @Override
    public boolean isCompatibleWith(Configuration ignored) {
        return true;
    }

    @Override
    public PipelineExecutor getExecutor(Configuration ignored) {
        return this;
    }
}
