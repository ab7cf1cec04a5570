-- What is to happen at a later time. `sender` and `receiver` are addresses with their tenant, and need not exist yet.
CREATE TABLE letters (
    slot BLOB NOT NULL UNIQUE,
    id BLOB NOT NULL,
    lane BLOB NOT NULL,
    due INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    sender TEXT,
    receiver TEXT,
    body BLOB NOT NULL
);
CREATE INDEX letters_by_time ON letters (lane, due, seq, slot);
CREATE INDEX letters_by_sender ON letters (sender, lane, due, seq, slot) WHERE sender IS NOT NULL;
CREATE INDEX letters_by_receiver ON letters (receiver, lane, due, seq, slot) WHERE receiver IS NOT NULL;

-- An instance's owner, title and labels, and the digests by which it is found.
CREATE TABLE cards (
    instance INTEGER PRIMARY KEY,
    body BLOB NOT NULL
);
CREATE TABLE tags (
    tag BLOB NOT NULL,
    instance INTEGER NOT NULL,
    PRIMARY KEY (tag, instance)
) WITHOUT ROWID;
CREATE INDEX tags_by_instance ON tags (instance);

-- These two outlast the instances that have spent. `person` is empty for no user.
CREATE TABLE sums (
    tenant TEXT NOT NULL,
    person TEXT NOT NULL,
    day INTEGER NOT NULL,
    flow TEXT NOT NULL,
    model TEXT NOT NULL,
    model_calls INTEGER NOT NULL,
    input_tokens REAL NOT NULL,
    output_tokens REAL NOT NULL,
    cached_tokens REAL NOT NULL,
    cost REAL NOT NULL,
    PRIMARY KEY (tenant, person, day, flow, model)
) WITHOUT ROWID;
CREATE TABLE periods (
    account BLOB PRIMARY KEY,
    since INTEGER NOT NULL,
    model_calls INTEGER NOT NULL,
    tokens REAL NOT NULL,
    cost REAL NOT NULL
) WITHOUT ROWID;
