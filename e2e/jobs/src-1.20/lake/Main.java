package lake;

import counter.Numbers;
import counter.Options;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.BigIntType;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.flink.CatalogLoader;
import org.apache.iceberg.flink.TableLoader;
import org.apache.iceberg.flink.sink.FlinkSink;
import org.apache.iceberg.flink.sink.IcebergSink;

/**
 * Writes 0, 1, 2, ... to the Iceberg tables shop.older and shop.newer, through each of Iceberg's sinks.
 *
 * <pre>
 * --name NAME --catalog URL
 * </pre>
 */
public final class Main {
    private Main() {}

    public static void main(String[] args) throws Exception {
        Options options = new Options(args);
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
        env.enableCheckpointing(2000);
        TypeInformation<RowData> type = InternalTypeInfo.ofFields(new BigIntType());
        DataStream<RowData> rows = env.fromSource(Numbers.source(), WatermarkStrategy.noWatermarks(), "Numbers")
                .uid("source")
                .map(GenericRowData::of, type);
        Map<String, String> properties = Map.of("uri", options.require("catalog"));
        CatalogLoader catalog = CatalogLoader.rest("lake", new Configuration(false), properties);
        FlinkSink.forRowData(rows).tableLoader(table(catalog, "older")).uidPrefix("older").append();
        IcebergSink.forRowData(rows).tableLoader(table(catalog, "newer")).uidSuffix("newer").append();
        env.execute(options.require("name"));
    }

    private static TableLoader table(CatalogLoader catalog, String name) {
        return TableLoader.fromCatalog(catalog, TableIdentifier.of("shop", name));
    }
}
