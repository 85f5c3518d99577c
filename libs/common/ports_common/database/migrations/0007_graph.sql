-- Entities and the relations between them.
--
-- Mentions are not stored. They are looked up in the search index when asked for, so they are right whichever of a
-- document and an entity came first. Every `..._key` column holds text with its case, accents and spacing folded.
-- The indexes are ordered as they are for the reason given with the table `documents`.

CREATE TABLE entities (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    type_key text COLLATE "C" NOT NULL,
    -- What makes two entities of a type the same one: the external id if there is one, and otherwise the name.
    identity text COLLATE "C" NOT NULL,
    type text NOT NULL,
    name text NOT NULL,
    external_id text,
    aliases text[] NOT NULL,
    description text,
    attributes json NOT NULL,
    -- Where the entity stands among the documents' paths, for kbScope.
    path text COLLATE "C" NOT NULL,
    authority text,
    lifecycle text,
    UNIQUE (workspace_id, type_key, identity)
);
ALTER TABLE entities ADD PRIMARY KEY (id, workspace_id), ALTER workspace_id SET STATISTICS 0;
CALL isolate_by_workspace('entities');

-- What an entity is found by: a whole name, alias or external id; one word of a name; or a name's first two words.
CREATE TABLE entity_keys (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    entity_id uuid NOT NULL,
    kind text COLLATE "C" NOT NULL CHECK (kind IN ('name', 'word', 'opening')),
    key text COLLATE "C" NOT NULL,
    PRIMARY KEY (key, workspace_id, kind, entity_id),
    FOREIGN KEY (entity_id, workspace_id) REFERENCES entities ON DELETE CASCADE
);
CREATE INDEX entity_keys_by_entity ON entity_keys (entity_id, workspace_id);
CALL isolate_by_workspace('entity_keys');

CREATE TABLE relations (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    from_id uuid NOT NULL,
    to_id uuid NOT NULL,
    type_key text COLLATE "C" NOT NULL,
    type text NOT NULL,
    attributes json NOT NULL,
    PRIMARY KEY (workspace_id, id),
    FOREIGN KEY (from_id, workspace_id) REFERENCES entities ON DELETE CASCADE,
    FOREIGN KEY (to_id, workspace_id) REFERENCES entities ON DELETE CASCADE
);
ALTER TABLE relations ADD UNIQUE (from_id, workspace_id, type_key, to_id), ALTER workspace_id SET STATISTICS 0;
CREATE INDEX relations_by_target ON relations (to_id, workspace_id, type_key);
CALL isolate_by_workspace('relations');
