"""The counting job in PyFlink. Its arguments are the version's label and the counter's uid."""

import sys
import time

from pyflink.common import Configuration, Encoder, Types, WatermarkStrategy
from pyflink.datastream import MapFunction, StreamExecutionEnvironment
from pyflink.datastream.connectors.file_system import BucketAssigner, FileSink, RollingPolicy
from pyflink.datastream.connectors.number_seq import NumberSequenceSource
from pyflink.datastream.state import ValueStateDescriptor

version, uid = sys.argv[1:]


class Count(MapFunction):
    def open(self, context):
        self.count = context.get_state(ValueStateDescriptor("count", Types.LONG()))

    def map(self, number):
        count = (self.count.value() or 0) + 1
        self.count.update(count)
        return f"{version} {number % 4} {number} {count}"


def slowly(number):
    time.sleep(0.05)
    return number


settings = Configuration()
settings.set_string("python.fn-execution.bundle.size", "5")
env = StreamExecutionEnvironment.get_execution_environment(settings)
env.enable_checkpointing(1000)
files = (
    FileSink.for_row_format("/data/output", Encoder.simple_string_encoder())
    .with_bucket_assigner(BucketAssigner.base_path_bucket_assigner())
    .with_rolling_policy(RollingPolicy.on_checkpoint_rolling_policy())
    .build()
)
source = NumberSequenceSource(0, 1 << 40)
numbers = env.from_source(source, WatermarkStrategy.no_watermarks(), "Numbers", Types.LONG()).uid("source")
paced = numbers.map(slowly, Types.LONG()).uid("pace")
paced.key_by(lambda n: n % 4, Types.LONG()).map(Count(), Types.STRING()).uid(uid).sink_to(files).uid("out")
env.execute("counter")
