CREATE TABLE icestream.format (version integer NOT NULL);
INSERT INTO icestream.format VALUES (1);

CREATE TABLE icestream.watermark (
    table_uuid   text   NOT NULL,
    binding      text   NOT NULL,
    snapshot_id  bigint NOT NULL,
    parent_id    bigint,
    timestamp_ms bigint NOT NULL,
    source       text   NOT NULL,
    offsets      jsonb  NOT NULL,
    doubts       jsonb  NOT NULL,
    topic_ids    jsonb  NOT NULL,
    PRIMARY KEY (table_uuid, binding, snapshot_id)
);
CREATE INDEX ON icestream.watermark (table_uuid, binding, timestamp_ms);

CREATE TABLE icestream.data_file (
    table_uuid    text    NOT NULL,
    binding       text    NOT NULL,
    path          text    NOT NULL,
    snapshot_id   bigint  NOT NULL,
    first_offsets jsonb   NOT NULL,
    next_offsets  jsonb   NOT NULL,
    exact         boolean NOT NULL,
    PRIMARY KEY (table_uuid, binding, path)
);
CREATE INDEX ON icestream.data_file (table_uuid, snapshot_id);
