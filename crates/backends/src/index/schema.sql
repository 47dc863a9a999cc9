CREATE TABLE IF NOT EXISTS head (
    id              INT           NOT NULL PRIMARY KEY,
    `version`       INT           NOT NULL,
    snapshot_id     BIGINT,
    sequence_number BIGINT        NOT NULL,
    key_columns     VARCHAR(1024) NOT NULL,
    token           VARCHAR(32)   NOT NULL
);
CREATE TABLE IF NOT EXISTS ancestor (
    snapshot_id BIGINT   NOT NULL PRIMARY KEY,
    commit_hash CHAR(32) NOT NULL
);
CREATE TABLE IF NOT EXISTS table_file (
    file_id        BIGINT   NOT NULL PRIMARY KEY,
    fingerprint    CHAR(32) NOT NULL,
    reach_scope    CHAR(32),
    reach_sequence BIGINT,
    path           TEXT     NOT NULL
);
CREATE TABLE IF NOT EXISTS deleted (
    file_id     BIGINT   NOT NULL PRIMARY KEY,
    cardinality BIGINT   NOT NULL,
    digest      CHAR(32) NOT NULL,
    bitmap      LONGBLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS key_index (
    k       VARBINARY(80) NOT NULL,
    file_id BIGINT        NOT NULL,
    pos     BIGINT        NOT NULL,
    PRIMARY KEY (k, file_id, pos)
);
INSERT IGNORE INTO head VALUES (1, 1, NULL, 0, '', '');
