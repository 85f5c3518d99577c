-- The vectors of chunks: whose turn it is to be embedded, and the search for the nearest.
-- Lock order: vector_indexes, embedded_documents. Lookups are written as in the lexical search, for the same reason.

-- At the commit, so that however long an upload takes, no worker waits for it.
CREATE FUNCTION note_revision_to_embed() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    INSERT INTO vector_indexes AS i (workspace_id, due_at) VALUES (NEW.workspace_id, now())
    ON CONFLICT (workspace_id) DO UPDATE SET due_at = excluded.due_at WHERE i.due_at IS NULL;
    DELETE FROM embedded_documents WHERE doc_id = NEW.doc_id AND workspace_id = NEW.workspace_id;
    INSERT INTO embedded_documents (workspace_id, doc_id, doc_key, revision, chunk_count)
    SELECT workspace_id, id, key, NEW.revision, NEW.chunk_count FROM documents
    WHERE id = NEW.doc_id AND workspace_id = NEW.workspace_id;
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER revision_to_embed AFTER INSERT ON document_revisions INITIALLY DEFERRED
FOR EACH ROW EXECUTE FUNCTION note_revision_to_embed();

-- Hands every workspace to the workers that have this model. One that is locked is left for the next call.
CREATE FUNCTION adopt_embedding_model(_model bigint) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    UPDATE vector_indexes SET model = _model, due_at = now(), epoch = epoch + 1
    WHERE workspace_id IN (SELECT workspace_id FROM vector_indexes WHERE model <> _model FOR NO KEY UPDATE SKIP LOCKED)
$$;

-- The workspace that has waited longest. A turn is one batch, after which it goes to the back.
CREATE FUNCTION claim_embedding(_model bigint, _lease interval) RETURNS TABLE (workspace_id uuid, epoch integer)
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    UPDATE vector_indexes SET model = _model, due_at = now() + _lease, epoch = epoch + 1
    WHERE workspace_id = (
        SELECT workspace_id FROM vector_indexes WHERE due_at <= now() AND coalesce(model, _model) = _model
        ORDER BY due_at LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
    )
    RETURNING workspace_id, epoch
$$;

-- Up to `at_most` on either side of the model in the index, those that have no vectors first. Null is all of them.
CREATE FUNCTION documents_to_embed(_model bigint, at_most integer)
RETURNS TABLE (doc_id uuid, doc_key bigint, revision integer, first_place integer, chunk_count integer)
LANGUAGE sql STABLE AS $$
    SELECT doc_id, doc_key, revision, CASE model WHEN _model THEN embedded ELSE 0 END, chunk_count FROM (
        (SELECT * FROM embedded_documents WHERE finished_with < _model ORDER BY finished_with, doc_key LIMIT at_most)
        UNION ALL
        (SELECT * FROM embedded_documents WHERE finished_with > _model ORDER BY finished_with, doc_key LIMIT at_most)
    ) unfinished
$$;

CREATE FUNCTION signatures_in_reach(_model bigint, prefixes text[], subject text)
RETURNS TABLE (doc_key bigint, place integer, signature bit) LANGUAGE sql STABLE AS $$
    SELECT v.* FROM unnest(owners_for(subject)) each_owner, LATERAL (
        SELECT doc_key, place, signature FROM chunk_vectors WHERE owner = each_owner AND model = _model OFFSET 0
    ) v
    WHERE cardinality(prefixes) = 0
    UNION ALL
    SELECT v.doc_key, v.place, v.signature FROM (SELECT DISTINCT * FROM documents_under(prefixes, subject)) d (key),
    LATERAL (SELECT * FROM chunk_vectors WHERE doc_key = d.key OFFSET 0) v
    WHERE v.model = _model
$$;

-- Where pgvector is, if this database has a release whose index can be read on past the rows that a policy hides.
CREATE FUNCTION pgvector_schema() RETURNS regnamespace LANGUAGE sql STABLE AS $$
    SELECT extnamespace::regnamespace FROM pg_extension
    WHERE extname = 'vector' AND string_to_array(extversion, '.')::integer[] >= '{0,8}'
      AND has_schema_privilege('ports_service', extnamespace, 'USAGE')
$$;

-- For the owner, after every migration and restore. It is no part of the schema, so a backup opens without pgvector.
-- Hundreds of equal keys would link only to each other, and cut off parts of the graph for every workspace. So each
-- key ends in 32 bits of its chunk's id, which move a distance by about 3.
CREATE PROCEDURE index_signatures() LANGUAGE plpgsql SET maintenance_work_mem = '256MB'
SET max_parallel_maintenance_workers = 0 AS $$
BEGIN
    IF pgvector_schema() IS NOT NULL AND to_regclass('chunk_vectors_nearest') IS NULL THEN
        EXECUTE format(
            'CREATE INDEX chunk_vectors_nearest ON chunk_vectors
             USING hnsw (((signature || uuid_hash(chunk_id)::bit(32))::bit(1056)) %s.bit_hamming_ops)',
            pgvector_schema());
    END IF;
END $$;
REVOKE EXECUTE ON PROCEDURE index_signatures FROM ports_service, ports_system;

-- Through pgvector's index, which all workspaces share. It gives up after reading `hnsw.max_scan_tuples` rows.
CREATE FUNCTION nearest_by_index(_model bigint, _signature bit, prefixes text[], subject text, at_most integer)
RETURNS TABLE (doc_key bigint, place integer) LANGUAGE plpgsql SET enable_sort = off SET search_path = public AS $$
BEGIN
    PERFORM set_config('search_path', 'public, ' || pgvector_schema(), true),
            set_config('hnsw.ef_search', at_most::text, true), set_config('hnsw.iterative_scan', 'relaxed_order', true);
    RETURN QUERY
    SELECT v.doc_key, v.place FROM chunk_vectors v
    WHERE v.model = _model AND v.owner = ANY (owners_for(subject))
      AND (cardinality(prefixes) = 0 OR v.doc_key IN (SELECT * FROM documents_under(prefixes, subject)))
    ORDER BY (v.signature || uuid_hash(v.chunk_id)::bit(32))::bit(1056) <~> (_signature || 0::bit(32))::bit(1056)
    LIMIT at_most;
    PERFORM set_config('search_path', 'public', true);
END $$;

-- The `at_most` chunks in reach whose signatures are nearest, and those of `also` that have this model's vector.
-- Up to `scan_limit` signatures are simply compared. So are more, if there is no index or it yields too few, as it
-- does for a workspace whose rows are few among the others'.
CREATE FUNCTION nearest_chunks(
    workspace uuid, _model bigint, _signature bit, prefixes text[], subject text, at_most integer, scan_limit integer,
    also uuid[]
) RETURNS TABLE (hit passage, vector bytea) LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    keys bigint[];
    places integer[];
BEGIN
    PERFORM enter_workspace(workspace);
    IF to_regclass('chunk_vectors_nearest') IS NOT NULL
       AND EXISTS (SELECT FROM (SELECT FROM signatures_in_reach(_model, prefixes, subject) OFFSET scan_limit) more) THEN
        SELECT array_agg(doc_key), array_agg(place) INTO keys, places
        FROM nearest_by_index(_model, _signature, prefixes, subject, at_most);
    END IF;
    IF coalesce(cardinality(keys), 0) < at_most THEN
        SELECT array_agg(doc_key), array_agg(place) INTO keys, places FROM (
            SELECT doc_key, place FROM signatures_in_reach(_model, prefixes, subject)
            ORDER BY bit_count(signature # _signature), doc_key, place LIMIT at_most
        ) nearest;
    END IF;
    RETURN QUERY
    SELECT p::passage, v.vector
    FROM (
        SELECT * FROM unnest(keys, places)
        UNION
        SELECT d.key, c.place FROM unnest(also) wanted, LATERAL (SELECT * FROM chunks WHERE id = wanted LIMIT 1) c,
        LATERAL (SELECT key FROM documents WHERE id = c.doc_id LIMIT 1) d
    ) found (doc_key, place),
    LATERAL (SELECT * FROM chunk_vectors WHERE doc_key = found.doc_key AND place = found.place LIMIT 1) v,
    passage_of(v.chunk_id, prefixes, subject) p
    WHERE v.model = _model ORDER BY found.doc_key, found.place;
END $$;

-- A workspace that has no vectors gets one row, with only its language.
CREATE FUNCTION embedding_models_of(workspace uuid) RETURNS TABLE (language text, model bigint, slot text)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM enter_workspace(workspace);
    RETURN QUERY SELECT l, m.model, m.slot FROM search_language() l LEFT JOIN embedding_models m ON true ORDER BY 2;
END $$;
