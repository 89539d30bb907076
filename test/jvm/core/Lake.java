import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.DeleteFile;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableUtil;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.deletes.BaseDVFileWriter;
import org.apache.iceberg.deletes.PositionDelete;
import org.apache.iceberg.encryption.EncryptedOutputFile;
import org.apache.iceberg.io.OutputFileFactory;
import org.apache.iceberg.rest.RESTCatalog;
import org.apache.iceberg.types.Types;

/** The server that -Dlakegate.url names, and real files for its tables. All go to partition 0. */
final class Lake {
  /** Tables left here are audited once the tests have run. */
  static final Namespace DB = Namespace.of("db");

  static final Schema SCHEMA =
      new Schema(
          Types.NestedField.required(1, "id", Types.LongType.get()),
          Types.NestedField.optional(2, "part", Types.LongType.get()));

  static final RESTCatalog CATALOG = connect(Map.of());

  private Lake() {}

  static RESTCatalog connect(Map<String, String> properties) {
    var all = new HashMap<>(properties);
    all.put("uri", System.getProperty("lakegate.url"));
    var catalog = new RESTCatalog();
    var hadoop = new Configuration();
    hadoop.set("fs.file.impl", PlainFileSystem.class.getName());
    catalog.setConf(hadoop);
    catalog.initialize("lakegate", all);
    return catalog;
  }

  static TableIdentifier newName() {
    if (!CATALOG.namespaceExists(DB)) {
      CATALOG.createNamespace(DB);
    }
    return TableIdentifier.of(DB, "t" + UUID.randomUUID());
  }

  /** Unless `properties` say otherwise, clients do not retry and the server does no upkeep. */
  static Table create(Map<String, String> properties) {
    return CATALOG
        .buildTable(newName(), SCHEMA)
        .withPartitionSpec(PartitionSpec.builderFor(SCHEMA).identity("part").build())
        .withProperty("commit.retry.num-retries", "0")
        .withProperty("lakegate.maintenance", "off")
        .withProperties(properties)
        .create();
  }

  static Table create(int formatVersion) {
    return create(Map.of("format-version", String.valueOf(formatVersion)));
  }

  static TableIdentifier nameOf(Table table) {
    return TableIdentifier.of(DB, table.name().substring(table.name().lastIndexOf('.') + 1));
  }

  static DataFile append(Table table, long... ids) {
    DataFile file = data(table, ids);
    table.newAppend().appendFile(file).commit();
    return file;
  }

  static DataFile data(Table table, long... ids) {
    var writer = writers(table).newDataWriter(newFile(table), table.spec(), partition(table));
    try (writer) {
      for (long id : ids) {
        writer.write(row(id));
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return writer.toDataFile();
  }

  static DeleteFile deleteId(Table table, long id) {
    var writer =
        writers(table).newEqualityDeleteWriter(newFile(table), table.spec(), partition(table));
    try (writer) {
      writer.write(GenericRecord.create(SCHEMA.select("id")).copy("id", id));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return writer.toDeleteFile();
  }

  /** A position delete file, or in format v3 a deletion vector. */
  static DeleteFile deleteAt(Table table, DataFile target, long position) {
    try {
      if (TableUtil.formatVersion(table) >= 3) {
        var writer = new BaseDVFileWriter(files(table, FileFormat.PUFFIN), path -> null);
        writer.delete(target.location(), position, table.spec(), partition(table));
        writer.close();
        return writer.result().deleteFiles().get(0);
      }
      var writer =
          writers(table).newPositionDeleteWriter(newFile(table), table.spec(), partition(table));
      writer.write(PositionDelete.<Record>create().set(target.location(), position));
      writer.close();
      return writer.toDeleteFile();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  static List<Long> ids(Table table) {
    table.refresh();
    List<Long> ids = new ArrayList<>();
    try (var rows = IcebergGenerics.read(table).build()) {
      rows.forEach(row -> ids.add((Long) row.getField("id")));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return ids.stream().sorted().toList();
  }

  private static Record row(long id) {
    return GenericRecord.create(SCHEMA).copy("id", id, "part", 0L);
  }

  private static PartitionKey partition(Table table) {
    var key = new PartitionKey(table.spec(), SCHEMA);
    key.partition(row(0));
    return key;
  }

  private static GenericFileWriterFactory writers(Table table) {
    return new GenericFileWriterFactory.Builder(table)
        .equalityFieldIds(new int[] {1})
        .equalityDeleteRowSchema(SCHEMA.select("id"))
        .build();
  }

  private static OutputFileFactory files(Table table, FileFormat format) {
    return OutputFileFactory.builderFor(table, 0, 0).format(format).build();
  }

  private static EncryptedOutputFile newFile(Table table) {
    return files(table, FileFormat.PARQUET).newOutputFile();
  }
}
