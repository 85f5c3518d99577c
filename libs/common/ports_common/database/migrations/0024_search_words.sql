-- Words are split and stemmed in a new way. What is indexed still serves until it has been indexed again: documents by
-- a task for each workspace, and notes when they are next searched.

ALTER TABLE documents ADD words_outdated boolean NOT NULL DEFAULT true;
ALTER TABLE documents ALTER words_outdated SET DEFAULT false;

-- A document is indexed again from its text.
ALTER TABLE indexed_chunks DROP extra_words;

-- The language of `words`. Null if they are outdated.
ALTER TABLE memories ADD language text;

-- Under FORCE, the owner's statements would see no rows. It is back before the commit.
ALTER TABLE documents NO FORCE ROW LEVEL SECURITY;
ALTER TABLE search_indexes NO FORCE ROW LEVEL SECURITY;
ALTER TABLE tasks NO FORCE ROW LEVEL SECURITY;

WITH outdated AS (
    UPDATE search_indexes i SET earlier_languages = d.languages
    FROM (SELECT workspace_id, array_agg(DISTINCT language) AS languages FROM documents GROUP BY 1) d
    WHERE d.workspace_id = i.workspace_id RETURNING i.workspace_id
)
INSERT INTO tasks (workspace_id, queue, payload, due_at) SELECT workspace_id, 'reindexing', '{}', now() FROM outdated;

ALTER TABLE documents FORCE ROW LEVEL SECURITY;
ALTER TABLE search_indexes FORCE ROW LEVEL SECURITY;
ALTER TABLE tasks FORCE ROW LEVEL SECURITY;
