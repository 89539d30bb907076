import io.debezium.embedded.Connect;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Runs a connector whose settings are the arguments, as NAME=VALUE. Prints each record as five
 * fields separated by tabs: its topic, and its key and value as Kafka Connect's JSON converter gives
 * them, first with schemas and then without.
 */
public class PrintEvents {
  static final PrintStream OUT = new PrintStream(System.out, true, StandardCharsets.UTF_8);
  static final JsonConverter WITH_SCHEMAS = converter(true);
  static final JsonConverter BARE = converter(false);

  static JsonConverter converter(boolean schemas) {
    JsonConverter converter = new JsonConverter();
    converter.configure(
        Map.of("schemas.enable", schemas, "replace.null.with.default", false), false);
    return converter;
  }

  static String text(byte[] json) {
    return json == null ? "null" : new String(json, StandardCharsets.UTF_8);
  }

  static String fields(JsonConverter converter, SourceRecord record) {
    return text(converter.fromConnectData(record.topic(), record.keySchema(), record.key()))
        + "\t"
        + text(converter.fromConnectData(record.topic(), record.valueSchema(), record.value()));
  }

  static void print(ChangeEvent<SourceRecord, SourceRecord> event) {
    SourceRecord record = event.value();
    OUT.println(record.topic() + "\t" + fields(WITH_SCHEMAS, record) + "\t" + fields(BARE, record));
  }

  public static void main(String[] arguments) {
    Properties settings = new Properties();
    for (String argument : arguments) {
      String[] parts = argument.split("=", 2);
      settings.setProperty(parts[0], parts[1]);
    }
    DebeziumEngine.create(Connect.class)
        .using(settings)
        .using((success, message, error) -> stop(message, error))
        .notifying(PrintEvents::print)
        .build()
        .run();
  }

  static void stop(String message, Throwable error) {
    System.err.println(message);
    if (error != null) error.printStackTrace();
    Runtime.getRuntime().halt(1);
  }
}
