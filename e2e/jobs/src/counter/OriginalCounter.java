package counter;

import org.apache.flink.api.common.functions.OpenContext;

final class OriginalCounter extends Counter {
    private static final long serialVersionUID = 1;

    OriginalCounter(String version) {
        super(version);
    }

    @Override
    public void open(OpenContext context) {
        register("count");
    }
}
