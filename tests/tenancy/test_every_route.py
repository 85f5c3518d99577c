"""Every operation in the OpenAPI document, with each scope missing and with another workspace's ids."""

from uuid import uuid4

import pytest

from ports_common.auth.keys import Scope
from tests.support.furnished import MARK, QUERIES, furnish
from tests.support.model_server import Call, Reply
from tests.support.runs import Api, end_user, ok, refused

# Written out here, so that a route which asks for the wrong scope fails. Any one of a row's scopes will do.
NEEDS = {
    " ".join(Scope): "getCurrentKey",
    "agents:run": "createAgentRun cancelRun recordFeedback resumeRun forkRun createToken"
    " postEvent uploadFile updateThread",
    "agents:run tools:serve": "answerWait",
    "tools:serve": "claimWaits",
    "agents:run approvals:decide": "resolveApproval",
    "agents:run agents:write": "getAgent listAgents listAgentVersions listTools getCeilings",
    "runs:read": "getRun listRunSteps streamRun listRuns listApprovals listWaits listThreads getThread downloadFile",
    "runs:read agents:write": "getSchedule listSchedules listScheduleHistory",
    "reports:read": "getUsage reportUsage listRunFeedback listFeedback sumFeedback getEval listEvals listEvalCases",
    "reports:read agents:write": "getGoldenSet listGoldenSets",
    "agents:write": "putAgent updateAgent archiveAgent putSchedule updateSchedule deleteSchedule putGoldenSet"
    " runSchedule deleteGoldenSet deleteGoldenCase promoteCorrection createEval cancelEval",
    "kb:read": "listDocuments getDocument listDocumentRevisions listDocumentChunks getDocumentChunk getDocumentLineage"
    " search getSearchSettings listEntities getEntity listEntityMentions listRelations walkGraph",
    "kb:write": "addDocument labelDocument deleteDocument putSearchSettings putEntity importEntities deleteEntity"
    " putRelation importRelations deleteRelation",
    "data:read": "listQueries",
    "admin": "deleteThread"
    " deleteRun eraseSubject putConnector deleteConnector listConnectors putQuery getQuery deleteQuery tryQuery"
    " putMcpServer getMcpServer deleteMcpServer listMcpServers listMemories eraseMemories deleteMemory listTasks"
    " retryTask createKey listKeys revokeKey putWebhook getWebhook deleteWebhook listWebhooks listWebhookDeliveries"
    " getWebhookDelivery redeliverWebhook getConnector tryMcpServer listAuditEntries exportSubject putCredentials"
    " listCredentials deleteCredentials callMcpTool",
    "operator": "putWorkspace getWorkspace deleteWorkspace listWorkspaces getWorkspaceUsage createWorkspaceKey"
    " reportAllUsage listOperatorAuditEntries",
}
SCOPES_OF = {operation: set(scopes.split()) for scopes, names in NEEDS.items() for operation in names.split()}
# These create, or erase if it is there, something of that name in the caller's own workspace.
NAME_THEIR_OWN = {"putAgent", "putConnector", "putQuery", "putMcpServer", "putWebhook", "putGoldenSet", "eraseSubject"}
# These list what is there of that name, which for a stranger is nothing.
LIST_THEIR_OWN = {"exportSubject", "listCredentials"}
# The other writes with nothing in their path, each with the owner's names, and what a stranger gets for that.
UNNAMED_WRITES = {
    "putRelation": (422, {"json": {"from": MARK, "type": "likes", "to": "other"}}),
    "importRelations": (422, {"content": f"from,type,to\n{MARK},likes,other"}),
    "createToken": (422, {"json": {"subject": MARK, "agents": [MARK]}}),
    "eraseMemories": (200, {"params": {"subject": MARK}}),
    "uploadFile": (201, {"files": {"file": (f"{MARK}.txt", b"Mine.")}, "data": {"subject": MARK}}),
    "addDocument": (201, {"json": {"path": f"{MARK}.md", "text": "Mine."}}),
    "putSearchSettings": (200, {"json": {"language": "german"}}),
    "putEntity": (200, {"json": {"type": "team", "name": MARK, "attributes": {"whose": "mine"}}}),
    "importEntities": (200, {"content": "type,name,whose\nteam,other,mine"}),
    "createKey": (201, {"json": {"name": MARK}}),
}


@pytest.fixture(scope="module")
async def operations(stack):
    document = ok(await stack.client(None).get(f"{stack.url}/openapi.json"))
    return {
        operation["operationId"]: (method.upper(), path.removeprefix("/api/v1"))
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }


@pytest.fixture(scope="module")
async def owner(stack, model):
    """A workspace with one of everything, and the request by which each operation names those things."""
    furnished = await furnish(stack, model)
    tenant, ids = furnished.tenant, furnished.ids

    def request(operation, method, path, *, missing=False):
        values = {"id": uuid4() if missing else ids.get(path.split("/")[1]), "chunkId": furnished.chunk_id}
        names = dict.fromkeys(("slug", "name", "server", "subject", "threadId"), "absent" if missing else MARK)
        url = path.format(**values, **names, externalId=tenant.external_id, waitId=ids["waits"])
        body = furnished.bodies.get(operation, {}) if method in ("POST", "PUT", "PATCH") else None
        return {"method": method, "url": url, "params": QUERIES.get(operation), "json": body}

    return tenant, request


def test_every_operation_is_in_this_test(operations):
    assert operations.keys() == SCOPES_OF.keys()


async def test_every_operation_refuses_a_key_with_every_other_scope(stack, operations, owner):
    tenant, request = owner
    anonymous, operator = stack.client(None), stack.client(await stack.operator_key())
    for scopes, names in NEEDS.items():
        others = {*Scope} if scopes == "operator" else {*Scope} - {Scope.ADMIN, *scopes.split()}
        lacking = stack.client(await tenant.new_key(*others))
        for operation in names.split():
            sent = request(operation, *operations[operation])
            refused(await anonymous.request(**sent), 401, "unauthenticated")
            refused(await lacking.request(**sent), 403, "missing_scope")
            if scopes != "operator":
                refused(await operator.request(**sent), 403, "missing_scope")


async def test_an_end_users_token_reaches_nothing_beyond_its_runs(stack, operations, owner):
    tenant, request = owner
    token = stack.client(ok(await tenant.http.post("/tokens", json={"subject": MARK, "agents": [MARK]}))["token"])
    for operation, scopes in SCOPES_OF.items():
        if "Schedule" in operation or not scopes & {"agents:run", "runs:read"}:
            refused(await token.request(**request(operation, *operations[operation])), 403, "missing_scope")


async def test_another_subjects_token_finds_nothing_of_a_visible_run(stack, operations, model):
    api = Api((await stack.tenant()).http)
    await api.agent(tools=["ask_user"])
    allowed = {"allow": ["fork", "resume", "deleteThread"]}
    ann, bob = [await end_user(api, stack, subject, **allowed) for subject in (MARK, "bob")]
    file = await ann.upload(f"{MARK}.txt", MARK.encode())
    run = await ann.run(model.script(Call("ask_user", {"question": MARK})), threadId=MARK, attachments=[file["id"]])
    bodies = {
        "resolveApproval": {"approvalId": run["waits"][0]["id"], "decision": "allow"},
        "answerWait": {"output": "Mine."},
        "postEvent": {"name": "mine"},
        "updateThread": {"title": "Mine"},
        "recordFeedback": {"kind": "flag"},
        "forkRun": {"fromStep": 0},
        "createAgentRun": {"input": "Go on.", "subject": MARK, "threadId": MARK, "onBusy": "interrupt"},
        "createToken": {"subject": MARK, "agents": ["helper"]},
    }
    before, shown_to_ann = await api.get(run), set()
    for name, (method, path) in operations.items():
        values = {"id": (file if "files" in path else run)["id"], "waitId": run["waits"][0]["id"], "chunkId": uuid4()}
        names = dict.fromkeys(("threadId", "name", "server", "subject", "externalId"), MARK)
        url = path.format(**values, **names, slug="helper")
        body = {"json": bodies.get(name, {})} if method in ("POST", "PUT", "PATCH") else {}
        if name == "uploadFile":
            body = {"files": {"file": ("a.txt", b"Mine.")}, "data": {"subject": MARK}}
        for params in ({}, {"subject": MARK}):
            response = await bob.http.request(method, url, params=params, **body)
            if method != "GET" or "{id}" in path or "{threadId}" in path:
                assert response.status_code in (403, 404) or "subject: unknown" in response.text, (name, response.text)
            else:
                assert response.is_client_error or MARK not in response.text, name
        if method == "GET" and (own := await ann.http.get(url)).is_success and MARK in own.text:
            shown_to_ann.add(name)
    assert shown_to_ann >= {"getRun", "streamRun", "listRuns", "listWaits", "listThreads", "getThread", "downloadFile"}
    assert await api.get(run) == before


async def test_each_listed_scope_is_enough_by_itself(stack, operations, owner):
    _, request = owner
    tenant = await stack.tenant()
    keys = {scope: stack.client(await tenant.new_key(scope)) for scope in Scope}
    for operation, scopes in SCOPES_OF.items():
        for scope in scopes - {"operator"}:
            response = await keys[scope].request(**request(operation, *operations[operation], missing=True))
            assert response.status_code not in (401, 403, 500), (operation, scope, response.text)


async def test_another_workspaces_object_is_exactly_like_one_that_does_not_exist(stack, operations, owner):
    tenant, request = owner
    stranger = (await stack.tenant()).http
    theirs = {name: spec for name, spec in operations.items() if SCOPES_OF[name] != {"operator"}}
    reads = {name: request(name, *spec) for name, spec in theirs.items() if spec[0] == "GET"}

    async def everything_the_owner_sees():
        texts = {name: (await tenant.http.request(**sent)).raise_for_status().text for name, sent in reads.items()}
        return texts | {"exportSubject": texts["exportSubject"].partition('"runs"')[2]}  # after the time

    before, writes = await everything_the_owner_sees(), []
    for name, (method, path) in theirs.items():
        if name in LIST_THEIR_OWN:
            reply = ok(await stranger.request(**request(name, method, path)))
            assert not any(value for value in reply.values() if isinstance(value, list))
        elif ("{" in path or name in ("createEval", "claimWaits")) and name not in NAME_THEIR_OWN:
            refused(await stranger.request(**request(name, method, path)), 404, "not_found")
            refused(await stranger.request(**request(name, method, path, missing=True)), 404, "not_found")
        elif method == "GET":
            response = await stranger.request(**request(name, method, path))
            assert response.status_code == 404 or MARK not in response.text, name
        else:
            writes.append(name)
    # After the reads, which would find what these make.
    assert {*writes} == NAME_THEIR_OWN | UNNAMED_WRITES.keys()
    for name, (status, given) in UNNAMED_WRITES.items():
        response = await stranger.request(*operations[name], **given)
        assert response.status_code == status, (name, response.text)
    for name in NAME_THEIR_OWN:
        assert (await stranger.request(**request(name, *operations[name]))).status_code < 500
    assert await everything_the_owner_sees() == before


async def test_an_id_that_is_given_beside_the_callers_own_reaches_nothing_either(api, stack, model):
    """A file in a new run's body, and a wait or an approval under a run that the caller may read."""
    script = model.script(Reply(calls=[Call("ask_user", {"question": "Which?"}), Call("kb_list_docs")]))
    stranger = Api((await stack.tenant()).http)
    for each in (api, stranger):
        await each.agent(tools=["ask_user", "kb_list_docs"], requireApproval=["kb_list_docs"])
    ann = await end_user(api, stack, "ann")
    file = await ann.upload("a.txt", b"Ann's.")
    run = await api.get(await ann.run(script, attachments=[file["id"]]))
    [question] = [wait for wait in run["waits"] if wait["kind"] == "question"]

    for caller, fields in ((stranger, {"subject": "ann"}), (await end_user(api, stack, "bob"), {})):
        own = await caller.run(script, **fields)
        attaching = await caller.post(script, attachments=[file["id"]], **fields)
        assert f"there is no file {file['id']}" in refused(attaching, 422, "invalid_request")
        refused(await caller.answer(question | {"runId": own["id"]}, "Mine."), 404, "not_found")
        decided = await caller.decide(run | {"id": own["id"]}, "allow")
        assert decided.status_code == (404 if caller is stranger else 403)
    assert await api.get(run) == run
