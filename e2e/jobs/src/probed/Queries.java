package probed;

import counter.Options;
import java.util.List;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.StatementSet;
import org.apache.flink.table.api.TableEnvironment;

/** One of each kind of stateful SQL operator, in a statement set. Option: --name NAME. */
public final class Queries {
    private static final List<String> QUERIES = List.of(
            "SELECT k, COUNT(DISTINCT n) FROM t GROUP BY k",
            "SELECT k, SUM(n) FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' SECOND))"
                    + " GROUP BY k, window_start, window_end",
            "SELECT k, COUNT(*) FROM t GROUP BY k, SESSION(ts, INTERVAL '1' SECOND)",
            "SELECT a.k, b.n FROM t a JOIN t b ON a.n = b.n",
            "SELECT k, n FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY n DESC) r FROM t) WHERE r <= 2",
            "SELECT k, SUM(n) OVER (PARTITION BY k ORDER BY ts ROWS 2 PRECEDING) FROM t",
            "SELECT k, m FROM t MATCH_RECOGNIZE (PARTITION BY k ORDER BY ts MEASURES B.n AS m"
                    + " PATTERN (A B) DEFINE B AS B.n > A.n)");

    private Queries() {}

    public static void main(String[] args) {
        TableEnvironment tables = TableEnvironment.create(EnvironmentSettings.inStreamingMode());
        tables.getConfig().set("pipeline.name", new Options(args).get("name", "queries"));
        tables.executeSql("CREATE TABLE t (n BIGINT, k AS MOD(n, 4), ts AS CAST(NOW() AS TIMESTAMP(3)),"
                + " WATERMARK FOR ts AS ts) WITH ('connector' = 'datagen', 'rows-per-second' = '10')");
        tables.executeSql("CREATE TABLE nowhere (k BIGINT, n BIGINT) WITH ('connector' = 'blackhole')");
        StatementSet all = tables.createStatementSet();
        QUERIES.forEach(query -> all.addInsertSql("INSERT INTO nowhere " + query));
        all.execute();
    }
}
