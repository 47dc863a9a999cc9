<configuration>
  <property>
    <name>fs.file.impl</name>
    <value>io.icestream.harness.child.QuickLocalFileSystem</value>
  </property>
</configuration>
