-- The vectors of current chunks, by which search finds meaning. No column needs an extension: pgvector only adds an
-- index over `signature` (see `index_signatures`). Lock order: vector_indexes, embedded_documents.

-- A workspace's turn at being embedded.
CREATE TABLE vector_indexes (
    workspace_id uuid PRIMARY KEY DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    -- Only a worker with this model may claim it. Null until the first claim.
    model bigint,
    -- When it may next be claimed, which while it is held is the end of the lease. Null when nothing is left to embed.
    due_at timestamptz,
    -- Raised by each claim. A worker's writes match it, so one that was replaced records nothing.
    epoch integer NOT NULL DEFAULT 0,
    -- Of the turns since the last one that succeeded, and why the latest failed.
    failures integer NOT NULL DEFAULT 0,
    error text
) WITH (fillfactor = 50);
CREATE INDEX vector_indexes_due ON vector_indexes (due_at) WHERE due_at IS NOT NULL;

-- The models that a workspace's vectors come from: one, except while one replaces another.
CREATE TABLE embedding_models (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES vector_indexes ON DELETE CASCADE,
    model bigint NOT NULL CHECK (model > 0),
    -- As JSON. It lets a query be embedded for these vectors after the operator has named another model.
    slot text NOT NULL,
    PRIMARY KEY (workspace_id, model)
);

-- How far the current revision of each document has been embedded.
CREATE TABLE embedded_documents (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    doc_id uuid NOT NULL,
    doc_key bigint NOT NULL,
    revision integer NOT NULL,
    chunk_count integer NOT NULL,
    -- Its first `embedded` chunks have this model's vectors.
    embedded integer NOT NULL DEFAULT 0,
    model bigint NOT NULL DEFAULT 0,
    -- Whatever differs from the configured model is still to do, so a change of model rewrites no row.
    finished_with bigint NOT NULL GENERATED ALWAYS AS (CASE WHEN embedded = chunk_count THEN model ELSE 0 END) STORED,
    CHECK (embedded BETWEEN 0 AND chunk_count)
);
-- In this order, and without statistics, for the reason given at documents.
CREATE INDEX embedded_documents_by_model ON embedded_documents (workspace_id, finished_with, doc_key);
ALTER TABLE embedded_documents ADD UNIQUE (doc_id, workspace_id), ADD PRIMARY KEY (doc_key, workspace_id),
    ALTER workspace_id SET STATISTICS 0;

CREATE TABLE chunk_vectors (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    doc_key bigint NOT NULL,
    model bigint NOT NULL,
    chunk_id uuid NOT NULL,
    place integer NOT NULL,
    owner text COLLATE "C" NOT NULL,
    -- The side of each of 1,024 planes on which the vector lies. The fewer bits differ, the nearer two vectors are.
    signature bit(1024) NOT NULL,
    -- Little-endian floats of 16 bits.
    vector bytea NOT NULL,
    FOREIGN KEY (doc_key, workspace_id) REFERENCES embedded_documents ON DELETE CASCADE
) WITH (autovacuum_vacuum_insert_scale_factor = 0.02, autovacuum_vacuum_scale_factor = 0.05);
-- A scan reads only this index, which is quick once vacuum has visited the rows.
CREATE INDEX chunk_vectors_to_scan ON chunk_vectors (workspace_id, owner, model) INCLUDE (doc_key, place, signature);
ALTER TABLE chunk_vectors ADD PRIMARY KEY (doc_key, workspace_id, place), ALTER workspace_id SET STATISTICS 0,
    ALTER vector SET STORAGE EXTERNAL;

-- Under FORCE, the owner's statements would see no rows.
ALTER TABLE documents NO FORCE ROW LEVEL SECURITY;
ALTER TABLE document_revisions NO FORCE ROW LEVEL SECURITY;
INSERT INTO vector_indexes (workspace_id, due_at) SELECT DISTINCT workspace_id, now() FROM documents;
INSERT INTO embedded_documents (workspace_id, doc_id, doc_key, revision, chunk_count)
SELECT d.workspace_id, d.id, d.key, d.revision, r.chunk_count
FROM documents d JOIN document_revisions r ON (r.workspace_id, r.doc_id, r.revision) = (d.workspace_id, d.id, d.revision);
ALTER TABLE embedded_documents ADD FOREIGN KEY (doc_id, workspace_id) REFERENCES documents ON DELETE CASCADE;
ALTER TABLE documents FORCE ROW LEVEL SECURITY;
ALTER TABLE document_revisions FORCE ROW LEVEL SECURITY;

CALL isolate_by_workspace('vector_indexes');
CALL open_to_system('vector_indexes', 'SELECT (workspace_id, model, due_at, epoch), UPDATE (model, due_at, epoch)');
CALL isolate_by_workspace('embedding_models');
CALL isolate_by_workspace('embedded_documents');
CALL isolate_by_workspace('chunk_vectors');
