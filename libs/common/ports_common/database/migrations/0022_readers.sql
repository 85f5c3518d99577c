-- How a revision was read, and where in its file each chunk stood.

ALTER TABLE document_revisions
    -- What turned the file into text. Null in a revision that is older than this column.
    ADD reader text,
    -- What the file holds that could not be read.
    ADD warnings text[] NOT NULL DEFAULT '{}';
-- A file that a new reader reads as the old one did keeps its revision, of which only these columns may change.
GRANT UPDATE (reader, warnings) ON document_revisions TO ports_service;

-- A PDF's page or a slide's number, from 1.
ALTER TABLE chunks ADD page integer;
