/* The routes that make, change and end sandboxes. */
#include "sandbox/fork.h"
#include "serve/gateway/backend.h"
#include "serve/gateway/descriptions.h"
#include "serve/gateway/errors.h"
#include "serve/gateway/keys.h"
#include "serve/gateway/routes.h"
#include "serve/gateway/settings.h"
#include "util/text.h"
#include "util/thread.h"

/* E2B's defaults, for the second version of a route and for the others. */
#define USUAL_SECONDS 300
#define BRIEF_SECONDS 15

bool gateway_health(struct request *request, struct err *err)
{
	(void)err;
	return reply_status(request, 204, NULL);
}

static int64_t usual_seconds(const struct request *request)
{
	return skip_prefix(request->path, "/v2/") ? USUAL_SECONDS : BRIEF_SECONDS;
}

/* A repeated request gets the same id, and so finds the sandbox of the first. */
static char *choose_id(const struct request *request)
{
	const char *repeat = headers_get(&request->headers, "Idempotency-Key");
	AUTO(free) char *subject =
		repeat ? xasprintf("%s %s", call_of(request)->key, repeat) : NULL;

	return subject ? xasprintf("i%.*s", RECORD_ID_LENGTH - 1, token_for("id", subject).text)
		       : record_new_id();
}

static int64_t first_of(int64_t asked, int64_t of_template, int64_t usual)
{
	return asked ? asked : of_template ? of_template : usual;
}

static void take_template(struct sandbox_record *record, const struct template *template)
{
	spec_set_text(&record->template_id, template->id);
	spec_set_text(&record->alias, template->alias);
	spec_set_text(&record->user, template->user);
	spec_set_text(&record->workdir, template->workdir);
	strlist_add_all(&record->env, strlist_vector(&template->env));
	record->cpus = first_of(record->cpus, template->cpus, gateway.base.machine.cpus);
	record->memory_mib =
		first_of(record->memory_mib, template->memory_mib, gateway.base.machine.memory_mib);
	record->disk_mib = first_of(0, template->disk_mib, gateway.base.machine.disk_mib);
}

/* The SDKs try again only if their timeout has room for the wait, and else show the message. */
static bool find_template(struct request *request, struct template *template, const char *name,
			  struct err *err)
{
	if (template_find(template, call_of(request)->key, name, err))
		return true;
	if (err->kind == ERR_BUSY) {
		request->reply.status = 503;
		reply_header(request, "Retry-After", "15");
	}
	return false;
}

bool gateway_create(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = call_fields(request, NULL, err);
	AUTO(record_release) struct sandbox_record record = { choose_id(request),
							      xstrdup(call_of(request)->key) };
	AUTO(template_release) struct template template = { 0 };
	AUTO(turn_end) struct turn *turn = turn_take(record.id);
	bool may_repeat = headers_get(&request->headers, "Idempotency-Key");
	const char *name = "base";
	int64_t lifetime_ms;

	if (body && may_repeat && call_find_sandbox(request, record.id, err))
		return reply_status(request, 201, describe_access(&call_of(request)->record));
	if (!body || (may_repeat && err->code != ERR_NO_SUCH_SANDBOX))
		return false;
	*err = (struct err){ 0 };
	if (!field_string(body, "templateID", &name, err) ||
	    !read_lifetime(body, "timeout", usual_seconds(request), &lifetime_ms, err) ||
	    !read_settings(request, body, &record, err) ||
	    !find_template(request, &template, name, err))
		return false;
	take_template(&record, &template);
	return field_env(body, "envVars", &record.env, err) &&
	       gateway.backend->create(&record, lifetime_ms, &template, err) &&
	       reply_status(request, 201, describe_access(&record));
}

/* The sandbox that the path names, read once it is this request's turn. */
static struct turn *claim(struct request *request, struct err *err)
{
	const char *id = request->segments.items[0];
	AUTO(turn_end) struct turn *turn =
		call_find_sandbox(request, id, err) ? turn_take(id) : NULL;

	return turn && call_find_sandbox(request, id, err) ? take_ptr(&turn) : NULL;
}

static bool runs(const struct call *call)
{
	return gateway.backend->runs(call->client);
}

static bool check_running(const struct call *call, struct err *err)
{
	if (runs(call))
		return true;
	err_set(err, ERR_CONFLICT, "the sandbox '%s' is paused", call->record.id);
	return err_hint(err, "connect to it first, which resumes it");
}

bool gateway_kill(struct request *request, struct err *err)
{
	AUTO(turn_end) struct turn *turn = claim(request, err);

	return turn && gateway.backend->remove(&call_of(request)->record, err) &&
	       reply_status(request, 204, NULL);
}

static bool set_end(struct sandbox_record *record, int64_t lifetime_ms, bool may_shorten,
		    struct err *err)
{
	int64_t end = unix_ms() + lifetime_ms;

	if (!may_shorten && !record->paused_at && end <= record->end_at)
		return true;
	record->end_at = end;
	record->paused_at = 0;
	record->unsettled = false;
	return gateway.backend->store(record, err);
}

static bool check_same_size(struct request *request, const cJSON *body, struct err *err)
{
	const struct sandbox_record *record = &call_of(request)->record;

	return (field_int(body, "cpuCount", record->cpus, record->cpus, &(int64_t){ 0 }, err) &&
		field_int(body, "memoryMB", record->memory_mib, record->memory_mib, &(int64_t){ 0 },
			  err)) ||
	       refuse_feature(request, "changing a sandbox's CPUs or memory", err);
}

bool gateway_connect(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body =
		call_fields(request, STRINGS("timeout", "memory", "cpuCount", "memoryMB"), err);
	AUTO(turn_end) struct turn *turn = body ? claim(request, err) : NULL;
	struct call *call = call_of(request);
	bool wants_memory = true;
	int64_t lifetime_ms;

	if (!turn || !read_lifetime(body, "timeout", USUAL_SECONDS, &lifetime_ms, err) ||
	    !field_bool(body, "memory", &wants_memory, err) || !check_same_size(request, body, err))
		return false;
	if (runs(call))
		return set_end(&call->record, lifetime_ms, false, err) &&
		       reply_status(request, 200, describe_access(&call->record));
	return gateway.backend->resume(&call->record, call->client, wants_memory, lifetime_ms,
				       err) &&
	       reply_status(request, 201, describe_access(&call->record));
}

static bool move_end(struct request *request, const char *key, bool may_shorten, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = call_fields(request, STRINGS(key), err);
	AUTO(turn_end) struct turn *turn = body ? claim(request, err) : NULL;
	struct call *call = call_of(request);
	int64_t lifetime_ms;

	if (turn && may_shorten && !json_get(body, key))
		return err_set(err, ERR_INVALID, "give %s in seconds", key);
	return turn && read_lifetime(body, key, BRIEF_SECONDS, &lifetime_ms, err) &&
	       check_running(call, err) && set_end(&call->record, lifetime_ms, may_shorten, err) &&
	       reply_status(request, 204, NULL);
}

bool gateway_set_timeout(struct request *request, struct err *err)
{
	return move_end(request, "timeout", true, err);
}

bool gateway_refresh(struct request *request, struct err *err)
{
	return move_end(request, "duration", false, err);
}

/* A checkpoint always needs a guest that answers, as requireHealthyGuest asks. */
bool gateway_pause(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body =
		call_fields(request, STRINGS("memory", "requireHealthyGuest"), err);
	AUTO(turn_end) struct turn *turn = body ? claim(request, err) : NULL;
	struct call *call = call_of(request);
	bool keeps_memory = true, was_paused = turn && !runs(call);

	if (!turn || !field_bool(body, "memory", &keeps_memory, err))
		return false;

	/* The SDKs take any 409 for "already paused", so one that has only stopped is kept too. */
	if (!(was_paused && call->record.paused_at) &&
	    !gateway.backend->pause(&call->record, call->client, keeps_memory, err))
		return err->kind == ERR_CONFLICT && err_classify(err, ERR_FAILED);
	return was_paused ? check_running(call, err) : reply_status(request, 204, NULL);
}

bool gateway_set_retention(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body =
		call_fields(request, STRINGS("pausedRetentionSeconds"), err);
	AUTO(turn_end) struct turn *turn = body ? claim(request, err) : NULL;
	struct sandbox_record *record = &call_of(request)->record;

	/* The time of a paused one counts from now. */
	if (record->paused_at)
		record->paused_at = unix_ms();
	return turn && read_retention(body, record, err) && gateway.backend->store(record, err) &&
	       reply_status(request, 204, NULL);
}

bool gateway_set_network(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = call_fields(request, NULL, err);
	AUTO(turn_end) struct turn *turn = body ? claim(request, err) : NULL;
	struct call *call = call_of(request);

	return turn && read_network_update(request, body, &call->record, err) &&
	       gateway.backend->set_network(&call->record, call->client, err) &&
	       reply_status(request, 204, NULL);
}

/* How long the earlier forks of a call wait for each later one. */
#define FORK_WAIT_MS 60000

struct forking {
	struct request *request;
	int64_t lifetime_ms;
	cJSON *outcomes;
	const char *moment;
};

static void fork_once(size_t index, void *context)
{
	const struct forking *forking = context;
	const struct call *call = call_of(forking->request);
	AUTO(record_release) struct sandbox_record record = record_copy(&call->record);
	cJSON *outcome = cJSON_GetArrayItem(forking->outcomes, (int)index);
	int64_t later = cJSON_GetArraySize(forking->outcomes) - (int64_t)index;
	struct err err = { 0 };

	free(record.id);
	record.id = record_new_id();
	if (gateway.backend->fork(&record, forking->lifetime_ms + later * FORK_WAIT_MS,
				  call->client, forking->moment, &err))
		json_add(outcome, "sandbox", describe_access(&record));
	else
		add_control_error(json_add_object(outcome, "error"),
				  call_error_status(forking->request, &err), &err);
}

/* The caller can use none of them before it has the reply. */
static void begin_lifetimes(const cJSON *outcomes, int64_t lifetime_ms)
{
	const cJSON *outcome;

	cJSON_ArrayForEach(outcome, outcomes) {
		const char *id = json_string(json_get(json_get(outcome, "sandbox"), "sandboxID"));
		AUTO(turn_end) struct turn *turn = id ? turn_take(id) : NULL;
		AUTO(record_release) struct sandbox_record record = { 0 };
		struct err ignored = { 0 };
		AUTO(client_free) struct client *client =
			id ? gateway.backend->find(&record, id, &ignored) : NULL;

		if (client && !record.paused_at)
			set_end(&record, lifetime_ms, true, &ignored);
	}
}

bool gateway_fork(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = call_fields(request, STRINGS("count", "timeout"), err);
	AUTO(turn_end) struct turn *turn = body ? claim(request, err) : NULL;
	const struct call *call = call_of(request);
	int64_t count = 1, lifetime_ms;

	if (!turn || !field_int(body, "count", 1, FORKS_MAX, &count, err) ||
	    !read_lifetime(body, "timeout", BRIEF_SECONDS, &lifetime_ms, err) ||
	    !check_running(call, err))
		return false;

	AUTO(free) char *moment = gateway.backend->freeze(&call->record, call->client, err);

	if (!moment)
		return false;

	cJSON *outcomes = cJSON_CreateArray();

	for (int64_t left = count; left--;)
		json_add_object(outcomes, NULL);
	thread_for_each((size_t)cJSON_GetArraySize(outcomes), fork_once,
			&(struct forking){ request, lifetime_ms, outcomes, moment });
	gateway.backend->thaw(&call->record, call->client, moment);
	begin_lifetimes(outcomes, lifetime_ms);
	return reply_status(request, 201, outcomes);
}
