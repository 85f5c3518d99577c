-- Documents that are private to a subject.

-- The subject to whom a document is private, or '' if it is shared. Each owner has paths of their own.
ALTER TABLE documents ADD owner text COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE documents DROP CONSTRAINT documents_workspace_id_path_key_key, ADD UNIQUE (workspace_id, owner, path) INCLUDE (key);

-- The newest index wins a tie, and that must stay the primary key.
ALTER TABLE document_revisions DROP CONSTRAINT document_revisions_doc_id_workspace_id_fkey;
ALTER TABLE documents DROP CONSTRAINT documents_pkey, ADD PRIMARY KEY (id, workspace_id);
ALTER TABLE document_revisions ADD FOREIGN KEY (doc_id, workspace_id) REFERENCES documents ON DELETE CASCADE;

-- Each owner's documents are a part of the index with terms and totals of its own. So what one subject stores neither
-- slows another's search nor shows in its scores.
CREATE TABLE index_parts (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES search_indexes ON DELETE CASCADE,
    owner text COLLATE "C" NOT NULL,
    -- Ends each of the part's terms.
    suffix text COLLATE "C" NOT NULL,
    chunk_count bigint NOT NULL DEFAULT 0 CHECK (chunk_count >= 0),
    total_length bigint NOT NULL DEFAULT 0 CHECK (total_length >= 0),
    PRIMARY KEY (workspace_id, owner)
) WITH (fillfactor = 50);

-- Under FORCE, the owner's statement would see no rows.
ALTER TABLE search_indexes NO FORCE ROW LEVEL SECURITY;
INSERT INTO index_parts SELECT workspace_id, '', '', chunk_count, total_length FROM search_indexes WHERE chunk_count > 0;
ALTER TABLE search_indexes FORCE ROW LEVEL SECURITY, DROP chunk_count, DROP total_length;
CALL isolate_by_workspace('index_parts');
