package io.icestream.spark;

class Spark41Test
    implements SparkParity, SparkLiveReads, SparkMetadata, SparkRefusals, SparkKnownAnswers {
  @Override
  public Spark spark() {
    return Spark.V4_1.get();
  }
}
