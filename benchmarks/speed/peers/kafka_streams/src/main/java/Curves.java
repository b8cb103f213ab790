import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.core.StreamWriteFeature;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Materialized;

/**
 * Kafka Streams: the estimator of binned.py as an aggregation on RocksDB with a changelog.
 *
 * <p>The record cache holds every key, so each commit writes a changed key's state once and sends
 * its snapshot once. The state is kept as bytes, which saves a serialiser's work.
 */
public final class Curves {
  private static final int BINS = 32;
  private static final int POINTS = 100;
  private static final double LOW = 0;
  private static final double WIDTH = 25.0 / BINS;
  private static final double BANDWIDTH = 1;
  private static final double[] AT = new double[POINTS];
  private static final double[][] KERNEL = new double[POINTS][BINS];
  private static final JsonFactory JSON =
      JsonFactory.builder()
          .enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER)
          .enable(StreamWriteFeature.USE_FAST_DOUBLE_WRITER)
          .build();

  static {
    for (int point = 0; point < POINTS; point++) {
      AT[point] = 2 + 20.0 * point / (POINTS - 1);
      for (int bin = 0; bin < BINS; bin++) {
        KERNEL[point][bin] = Math.exp(-Math.pow(gap(point, bin) / BANDWIDTH, 2) / 2);
      }
    }
  }

  /** The arguments are the guarantee, broker, application id, state folder and interval. */
  public static void main(String[] arguments) {
    System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "warn");
    String name = arguments[2];
    Properties settings = new Properties();
    settings.put("processing.guarantee", arguments[0]);
    settings.put("bootstrap.servers", arguments[1]);
    settings.put("application.id", name);
    settings.put("state.dir", arguments[3]);
    settings.put("commit.interval.ms", Math.round(1000 * Double.parseDouble(arguments[4])));
    settings.put("default.key.serde", Serdes.ByteArraySerde.class);
    settings.put("default.value.serde", Serdes.ByteArraySerde.class);
    settings.put("statestore.cache.max.bytes", 128 << 20);
    settings.put("consumer.max.poll.records", 10_000);
    settings.put("consumer.session.timeout.ms", 60_000);
    settings.put("producer.batch.size", 500_000);
    settings.put("producer.transaction.timeout.ms", 60_000);

    StreamsBuilder builder = new StreamsBuilder();
    builder
        .<byte[], byte[]>stream(name + "-observations")
        .groupByKey()
        .aggregate(() -> new byte[16 * BINS], Curves::add, Materialized.as("sums"))
        .toStream()
        .mapValues(Curves::snapshot)
        .to(name + "-estimates");
    new KafkaStreams(builder.build(), settings).start();
  }

  private static byte[] add(byte[] key, byte[] message, byte[] state) {
    double x = Double.NaN;
    double y = Double.NaN;
    try (JsonParser parser = JSON.createParser(message)) {
      parser.nextToken();
      for (String field; (field = parser.nextFieldName()) != null; ) {
        parser.nextToken();
        switch (field) {
          case "x" -> x = parser.getDoubleValue();
          case "y" -> y = parser.getDoubleValue();
          default -> parser.skipChildren();
        }
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    // The cache owns `state`, so the change goes into a copy.
    ByteBuffer sums = ByteBuffer.wrap(state.clone());
    int place = 16 * (int) ((x - LOW) / WIDTH);
    sums.putDouble(place, sums.getDouble(place) + 1);
    sums.putDouble(place + 8, sums.getDouble(place + 8) + y);
    return sums.array();
  }

  private static byte[] snapshot(byte[] key, byte[] state) {
    ByteBuffer sums = ByteBuffer.wrap(state);
    long n = 0;
    for (int bin = 0; bin < BINS; bin++) {
      n += (long) sums.getDouble(16 * bin);
    }
    double[] estimate = new double[POINTS];
    for (int point = 0; point < POINTS; point++) {
      estimate[point] = localLinear(point, sums);
    }
    ByteArrayOutputStream text = new ByteArrayOutputStream(4096);
    try (JsonGenerator json = JSON.createGenerator(text)) {
      json.writeStartObject();
      json.writeStringField("key", new String(key, StandardCharsets.UTF_8));
      json.writeNumberField("n", n);
      json.writeFieldName("points");
      json.writeArray(AT, 0, POINTS);
      json.writeFieldName("estimate");
      json.writeArray(estimate, 0, POINTS);
      json.writeEndObject();
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    return text.toByteArray();
  }

  private static double localLinear(int point, ByteBuffer sums) {
    double s0 = 0, s1 = 0, s2 = 0, t0 = 0, t1 = 0;
    for (int bin = 0; bin < BINS; bin++) {
      double gap = gap(point, bin);
      double count = KERNEL[point][bin] * sums.getDouble(16 * bin);
      double total = KERNEL[point][bin] * sums.getDouble(16 * bin + 8);
      s0 += count;
      s1 += count * gap;
      s2 += count * gap * gap;
      t0 += total;
      t1 += total * gap;
    }
    return (s2 * t0 - s1 * t1) / Math.max(s0 * s2 - s1 * s1, 1e-300);
  }

  private static double gap(int point, int bin) {
    return LOW + (bin + 0.5) * WIDTH - AT[point];
  }
}
