package io.icestream.servers;

import static io.icestream.harness.TableFiles.row;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.icestream.harness.Columns;
import io.icestream.harness.Rows;
import io.icestream.harness.TableFiles;
import io.icestream.harness.Warehouse;
import io.icestream.harness.Workspace;
import java.util.HashMap;
import java.util.Map;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.SupportsNamespaces;
import org.apache.iceberg.exceptions.NoSuchTableException;
import org.apache.iceberg.exceptions.NotAuthorizedException;
import org.junit.jupiter.api.Test;

class ServersTest {
  @Test
  void aStockClientWorksOnS3WithWhatTheCatalogHandsOut() {
    S3Server s3 = S3Server.shared();
    String warehouse = s3.newFolder("vended");
    Map<String, String> backing = new HashMap<>(s3.icebergProperties());
    backing.put("catalog-impl", "org.apache.iceberg.jdbc.JdbcCatalog");
    backing.put("io-impl", "org.apache.iceberg.aws.s3.S3FileIO");
    backing.put("uri", "jdbc:sqlite:" + Workspace.newFolder("vended").resolve("catalog"));
    backing.put("warehouse", warehouse);
    // The table's config has a wrong key, so only the storage credential can open the bucket.
    Map<String, String> config = new HashMap<>(s3.icebergProperties());
    config.put("s3.secret-access-key", "wrong");

    try (RestServer rest = new RestServer(Warehouse.catalog("backing", backing))) {
      rest.prefix("tenant").demandToken("t0ken").issueTokenTo("id:secret").tableConfig(config);
      rest.storageCredential(warehouse, Map.of("s3.secret-access-key", S3Server.SECRET_KEY));
      assertThatThrownBy(() -> client(rest, "token", "other"))
          .isInstanceOf(NotAuthorizedException.class);

      Catalog writer = client(rest, "credential", "id:secret");
      ((SupportsNamespaces) writer).createNamespace(Namespace.of(Warehouse.NAMESPACE));
      Table table = writer.createTable(Warehouse.id("t"), Columns.parse("id long"));
      table.newAppend().appendFile(TableFiles.of(table).data(row(7L))).commit();

      Catalog reader = client(rest, "token", "t0ken");
      assertThat(Rows.of(reader.loadTable(Warehouse.id("t")))).containsExactly("7");
      assertThat(rest.requests())
          .anyMatch(request -> request.uri().getPath().equals("/v1/tenant/namespaces/db/tables/t"));
      assertThatThrownBy(() -> reader.loadTable(Warehouse.id("absent")))
          .isInstanceOf(NoSuchTableException.class);
    }
  }

  private static Catalog client(RestServer rest, String key, String value) {
    return Warehouse.catalog("client", Map.of("type", "rest", "uri", rest.uri(), key, value));
  }
}
