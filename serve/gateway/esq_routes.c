/*
 * What esq offers beyond E2B, as docs/gateway-openapi.json has it. The owner trusts its socket, so
 * nothing of a caller's target or headers reaches it unless it is named here, and of its
 * descriptions only the named fields go back.
 */
#include "image/checkpoint.h"
#include "sandbox/history.h"
#include "serve/gateway/backend.h"
#include "serve/gateway/capacity.h"
#include "serve/gateway/relay.h"
#include "serve/gateway/routes.h"
#include "serve/gateway/usage.h"
#include "util/text.h"

/* Each may take as much of the host's disk as the sandbox has memory and disk. */
#define CALLER_CHECKPOINTS_MAX 16

#define OWN_TAG_PREFIX "gateway-"

static bool find(struct request *request, struct err *err)
{
	return call_find_sandbox(request, request->segments.items[0], err);
}

static bool find_running(struct request *request, struct err *err)
{
	struct call *call = call_of(request);

	return find(request, err) && gateway.backend->wake(&call->record, call->client, err);
}

bool gateway_esq_health(struct request *request, struct err *err)
{
	const struct call *call = call_of(request);
	AUTO(cJSON_Delete) cJSON *whole =
		find_running(request, err)
			? client_request(call->client, "GET", "/health", NULL, err)
			: NULL;

	if (!whole)
		return false;

	cJSON *health = cJSON_CreateObject();

	pick_fields(health, whole,
		    STRINGS("status", "backend", "server", "name", "architecture", "accelerator",
			    "shell", "defaultCwd", "defaultUser", "activeCommands", "network",
			    "proxyEnabled"));
	json_add_string(health, "image", template_of(&call->record));
	json_add_array(health, "mounts");
	return reply_status(request, 200, health);
}

bool gateway_esq_mounts(struct request *request, struct err *err)
{
	if (!find(request, err))
		return false;

	cJSON *reply = cJSON_CreateObject();

	json_add_array(reply, "mounts");
	return reply_status(request, 200, reply);
}

static bool pass_to_owner(struct request *request, const char *target, struct err *err)
{
	AUTO(strlist_release) struct strlist fields = { 0 };

	strlist_add_all(&fields, STRINGS("Host", "localhost"));
	for (const char *const *name = STRINGS("Content-Type", "Content-Encoding",
					       "Sec-WebSocket-Key", "Sec-WebSocket-Version");
	     *name; name++)
		if (headers_get(&request->headers, *name))
			strlist_add_all(&fields,
					STRINGS(*name, headers_get(&request->headers, *name)));
	return find_running(request, err) && relay_to_owner(request, target, &fields, err);
}

bool gateway_esq_exec(struct request *request, struct err *err)
{
	return pass_to_owner(request, "/exec", err);
}

bool gateway_esq_exec_ws(struct request *request, struct err *err)
{
	return pass_to_owner(request, "/exec/ws?noDetail", err);
}

bool gateway_esq_codex(struct request *request, struct err *err)
{
	const char *pty = strlist_get_env(&request->query, "pty");

	return pass_to_owner(request, pty && streq(pty, "1") ? "/codex?pty=1" : "/codex", err);
}

/* The cause and the hint of an event may name the host's addresses and its upstream proxy. */
bool gateway_esq_network_log(struct request *request, struct err *err)
{
	int64_t after = 0;

	if (!query_int(request, "after", 0, JSON_MAX_INT, &after, err) ||
	    !find_running(request, err))
		return false;

	AUTO(free) char *target = xasprintf("/esq/v1/network/log?after=%lld", (long long)after);
	AUTO(cJSON_Delete) cJSON *log =
		client_request(call_of(request)->client, "GET", target, NULL, err);
	const cJSON *event;

	/* A sandbox with no proxy has made no request. */
	if (!log && err->kind != ERR_NOT_FOUND)
		return false;

	cJSON *reply = cJSON_CreateObject();
	cJSON *events = json_add_array(reply, "events");

	cJSON_ArrayForEach(event, json_get(log, "events"))
		pick_fields(json_add_object(events, NULL), event,
			    STRINGS("id", "timestamp", "method", "origin", "path", "status",
				    "decision", "reason", "durationMs"));
	return reply_status(request, 200, reply);
}

static cJSON *describe_checkpoint(const cJSON *whole)
{
	cJSON *checkpoint = cJSON_CreateObject();

	pick_fields(checkpoint, whole, STRINGS("tag", "parent", "createdAt", "bytes"));
	return checkpoint;
}

/* With the turn, no pause or fork is under way, and so none of their checkpoints exists. */
static struct turn *claim_running(struct request *request, struct err *err)
{
	if (!gateway.documents)
		return find_running(request, err) ? turn_take(call_of(request)->record.id) : NULL;

	/* They would not outlast a pause. */
	if (find(request, err))
		refuse_feature(request, "checkpoints on Kubernetes; use snapshots", err);
	return NULL;
}

static cJSON *list_checkpoints(const struct request *request, struct err *err)
{
	return client_request(call_of(request)->client, "GET", "/esq/v1/checkpoints", NULL, err);
}

static bool reply_checkpoints(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *list = list_checkpoints(request, err);
	const cJSON *each;

	if (!list)
		return false;

	cJSON *reply = cJSON_CreateObject();
	cJSON *checkpoints = json_add_array(reply, "checkpoints");

	cJSON_ArrayForEach(each, json_get(list, "checkpoints"))
		json_add(checkpoints, NULL, describe_checkpoint(each));
	pick_fields(reply, list, STRINGS("current"));
	return reply_status(request, 200, reply);
}

bool gateway_esq_checkpoints(struct request *request, struct err *err)
{
	AUTO(turn_end) struct turn *turn = claim_running(request, err);

	return turn && reply_checkpoints(request, err);
}

/* A tag also goes into the line of a request. */
static bool check_tag(const char *tag, struct err *err)
{
	if (!tag)
		return err_set(err, ERR_INVALID, "tag must be a string");

	AUTO(free) char *place = checkpoint_dir("", tag, err);

	return place && (!skip_prefix(tag, OWN_TAG_PREFIX) ||
			 err_set(err, ERR_INVALID,
				 "tags that start with " OWN_TAG_PREFIX " are the gateway's own"));
}

static bool has_room(const struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *list = list_checkpoints(request, err);

	if (!list || cJSON_GetArraySize(json_get(list, "checkpoints")) < CALLER_CHECKPOINTS_MAX)
		return list && capacity_check_disk(err);
	err_set(err, ERR_CONFLICT, "a sandbox of the gateway can have %d checkpoints at most",
		CALLER_CHECKPOINTS_MAX);
	return err_hint(err, "delete one first");
}

static bool post_tag(struct request *request, const char *target, bool adds_one, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = request_fields(request, STRINGS("tag"), err);
	AUTO(turn_end) struct turn *turn =
		body && check_tag(json_string(json_get(body, "tag")), err)
			? claim_running(request, err)
			: NULL;
	AUTO(cJSON_Delete) cJSON *checkpoint =
		turn && (!adds_one || has_room(request, err))
			? client_request(call_of(request)->client, "POST", target, body, err)
			: NULL;

	return checkpoint && reply_status(request, 200, describe_checkpoint(checkpoint));
}

bool gateway_esq_checkpoint(struct request *request, struct err *err)
{
	return post_tag(request, "/esq/v1/checkpoints", true, err);
}

bool gateway_esq_revert(struct request *request, struct err *err)
{
	return post_tag(request, "/esq/v1/revert", false, err);
}

bool gateway_esq_delete_checkpoint(struct request *request, struct err *err)
{
	const char *tag = request->segments.items[1];
	AUTO(turn_end) struct turn *turn = check_tag(tag, err) ? claim_running(request, err) : NULL;

	return turn && history_delete(call_of(request)->client, tag, err) &&
	       reply_checkpoints(request, err);
}
