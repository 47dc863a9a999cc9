package io.icestream.library;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.icestream.harness.Warehouse;
import io.icestream.harness.Workspace;
import io.icestream.library.child.VirtualFiles;
import org.apache.iceberg.CachingCatalog;
import org.apache.iceberg.Table;
import org.apache.iceberg.io.FileIO;
import org.junit.jupiter.api.Test;

/** The catalog properties that limit what is read from Kafka. */
class CatalogLimitsTest {
  private static final String ON_UNAVAILABLE = "icestream.on-unavailable";
  private static final String MAX_TAIL = "icestream.max-tail-records";
  private static final String ALLOWED = "icestream.allowed-topics";

  @Test
  void committedRowsAreServedOnRequestWhenKafkaIsDown() {
    Bound bound = Bound.appending("down");
    bound.commitUpTo(0);
    bound.send(1);
    String address = "127.0.0.1:" + Workspace.freePort();

    Table live =
        bound.live(
            ON_UNAVAILABLE,
            "committed",
            "icestream.kafka.bootstrap.servers",
            address,
            "icestream.timeout-ms",
            "300");

    assertThat(Bound.idsOf(live)).containsExactly(0L);
    assertThat(live.currentSnapshot().summary().get("icestream.left-out")).contains(address);
  }

  @Test
  void aWrongBindingFailsEvenSo() {
    Bound bound = Bound.withoutTopic("never_created");
    assertThatThrownBy(() -> bound.live(ON_UNAVAILABLE, "committed"))
        .hasMessageContaining("has no topic");
  }

  @Test
  void aTailPastTheLimitFailsOrIsLeftOut() {
    Bound bound = Bound.appending("too_long");
    bound.send(1, 2, 3, 4);
    bound.commitUpTo(1);

    assertThat(bound.ids(MAX_TAIL, "3")).containsExactly(0L, 2L, 3L, 4L);
    assertThatThrownBy(() -> bound.live(MAX_TAIL, "2"))
        .hasMessageContainingAll(bound.table().location(), MAX_TAIL);
    Table live = bound.live(MAX_TAIL, "2", ON_UNAVAILABLE, "committed");
    assertThat(Bound.idsOf(live)).containsExactly(0L);
    assertThat(live.currentSnapshot().summary().get("icestream.left-out")).contains(MAX_TAIL);
  }

  @Test
  void anotherTopicIsRefusedInABindingAndInAVirtualPath() throws Exception {
    Bound bound = Bound.appending("private_orders");
    bound.send(1);

    assertThat(bound.ids(ALLOWED, "private_.*")).containsExactly(1L);
    assertThatThrownBy(() -> bound.live(ALLOWED, "orders"))
        .hasMessageContainingAll(bound.table().location(), "topic " + bound.name(), ALLOWED);
    var fromKafka = VirtualFiles.of(bound.live());
    fromKafka.removeIf(path -> VirtualFiles.kind(path).equals("view"));
    try (FileIO worker = Bound.coldWorker(ALLOWED, "orders")) {
      assertThat(fromKafka)
          .hasSize(3)
          .allSatisfy(
              path ->
                  assertThatThrownBy(worker.newInputFile(path)::newStream)
                      .hasMessageContaining(ALLOWED));
    }
  }

  @Test
  void aCutIsReusedForAsLongAsAllowedButNeverBehindACommit() {
    Bound bound = Bound.appending("stale");
    String[] anHour = {"icestream.max-staleness-ms", "3600000"};
    String[] aMoment = {"icestream.max-staleness-ms", "1"};
    bound.send(1);
    assertThat(bound.ids(anHour)).containsExactly(1L);
    assertThat(bound.ids(aMoment)).containsExactly(1L);

    bound.send(2, 3);
    assertThat(bound.ids(anHour)).containsExactly(1L);
    assertThat(bound.ids(aMoment)).containsExactly(1L, 2L, 3L);

    bound.commitUpTo(2);
    assertThat(bound.ids(anHour)).containsExactly(0L, 3L);
  }

  @Test
  void aCatalogCacheOutsideSparkIsTheCallersOwnChoice() {
    Bound bound = Bound.appending("own_cache");
    bound.send(1);
    var catalog = Warehouse.catalog("live", Warehouse.liveProperties("cache-enabled", "true"));
    assertThat(Bound.idsOf(CachingCatalog.wrap(catalog).loadTable(Warehouse.id(bound.name()))))
        .containsExactly(1L);
  }
}
