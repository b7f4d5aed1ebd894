<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>tarry</groupId>
    <artifactId>tarry-parent</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>tarry-spring-boot-starter</artifactId>
  <description>Delayed messages, retries and dead letters for spring-kafka, through Tarry</description>

  <dependencies>
    <dependency>
      <groupId>org.springframework.boot</groupId>
      <artifactId>spring-boot-autoconfigure</artifactId>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>org.springframework.kafka</groupId>
      <artifactId>spring-kafka</artifactId>
      <scope>provided</scope>
    </dependency>
  </dependencies>
</project>
