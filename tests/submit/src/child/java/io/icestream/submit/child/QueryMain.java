package io.icestream.submit.child;

import org.apache.spark.sql.SparkSession;

/** A Spark application that prints the rows of one query. */
public final class QueryMain {
  private QueryMain() {}

  public static void main(String[] args) {
    SparkSession spark = SparkSession.builder().getOrCreate();
    spark
        .sql(args[0])
        .collectAsList()
        .forEach(row -> System.out.println("row " + row.mkString(" ")));
    spark.stop();
  }
}
