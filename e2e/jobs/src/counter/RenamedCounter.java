package counter;

import org.apache.flink.api.common.functions.OpenContext;

final class RenamedCounter extends Counter {
    private static final long serialVersionUID = 1;

    RenamedCounter(String version) {
        super(version);
    }

    @Override
    public void open(OpenContext context) {
        register("seen");
    }
}
