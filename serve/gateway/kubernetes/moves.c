#include "serve/gateway/kubernetes/moves.h"

#include "serve/gateway/backend.h"
#include "serve/gateway/capacity.h"
#include "serve/gateway/documents.h"
#include "serve/gateway/kubernetes/bucket.h"
#include "serve/gateway/kubernetes/pod_client.h"
#include "serve/gateway/kubernetes/pod_protocol.h"
#include "serve/gateway/kubernetes/pods.h"
#include "serve/gateway/network_rules.h"
#include "serve/gateway/templates/stored.h"
#include "util/report.h"

struct short_text rules_digest(const struct sandbox_record *record)
{
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	AUTO(buf_release) struct buf text = { 0 };

	network_rules_to_spec(record, &spec);
	json_print(&text, spec.grants.rules);
	return short_digest(text.data, text.len);
}

/* Once the owner has been given rules, it must end up with the latest record's. */
bool rules_renew(const char *id, struct err *err)
{
	do {
		AUTO(record_release) struct sandbox_record record = { 0 };

		*err = (struct err){ 0 };

		AUTO(client_free) struct client *client = gateway.backend->find(&record, id, err);

		if (!client || !place_is(&record, "running"))
			return client;
		place_set(&record, "rules", cJSON_CreateString(rules_digest(&record).text));
		if (network_rules_send(&record, client, err) && place_write(&record, err))
			return true;
	} while (is_outdated(err));
	return false;
}

cJSON *template_of_export(const struct sandbox_record *record, const char *label, bool with_memory)
{
	cJSON *template = cJSON_CreateObject();

	json_add_string(template, "export", label);
	json_add_bool(template, "isSnapshot", true);
	json_add_bool(template, "diskOnly", !with_memory);
	json_add_strings(template, "env", strlist_vector(&record->env));
	json_add_int(template, "cpus", record->cpus);
	json_add_int(template, "memoryMiB", record->memory_mib);
	return template;
}

static bool take_pod(const struct sandbox_record *record, struct pod *pod, int64_t within_ms,
		     struct err *err)
{
	AUTO(free) char *document = xasprintf(SANDBOX_DOCUMENTS "%s", record->id);
	const struct pod_wish wish = { POD_SANDBOX, document, within_ms, record->cpus,
				       record->memory_mib };

	if (!pod_take(pod, &wish, err))
		return false;
	place_set(record, "pod", cJSON_CreateString(pod->name));
	place_set(record, "rules", cJSON_CreateString(rules_digest(record).text));
	return true;
}

static bool start_in_pod(const struct sandbox_record *record, const struct pod *pod,
			 const cJSON *template, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *call = cJSON_CreateObject();

	cJSON_DeleteItemFromObject(json_add(call, "record", record_to_json(record)), "place");
	json_add(call, "template", cJSON_Duplicate(template, true));
	json_add_int(call, "step", number_of(record->place, "step"));
	if (json_get(template, "export"))
		bucket_grant(call, record->key, text_of(template, "export"), false, err);

	AUTO(cJSON_Delete) cJSON *reply = pod_call(pod, "start", call, err);

	return reply;
}

static void begin_lifetime(struct sandbox_record *record, int64_t lifetime_ms)
{
	record->started_at = unix_ms();
	record->end_at = record->started_at + lifetime_ms;
}

/* A write whose reply was lost conflicts with itself. */
static bool write_first(const struct sandbox_record *record, const struct pod *pod, struct err *err)
{
	AUTO(record_release) struct sandbox_record stored = { 0 };

	return place_write(record, err) || (place_peek(&stored, record->id, &(struct err){ 0 }) &&
					    streq(text_of(stored.place, "pod"), pod->name));
}

bool move_in(struct sandbox_record *record, int64_t lifetime_ms, const cJSON *template,
	     struct err *err)
{
	struct pod pod;

	cJSON_Delete(record->place);
	record->place = cJSON_CreateObject();
	if (!capacity_check_size(record->cpus, record->memory_mib, record->disk_mib, err) ||
	    !take_pod(record, &pod, POD_CALL_MS, err))
		return false;

	bool started = start_in_pod(record, &pod, template, err);

	begin_lifetime(record, lifetime_ms);
	place_enter(record, "running");
	if (!started || !write_first(record, &pod, err)) {
		pod_delete(pod.name);
		return false;
	}
	report_event("created %s from %s for the key %s, in the pod %s", record->id,
		     record->template_id, record->key, pod.name);
	return true;
}

static bool begin_step(const struct sandbox_record *record, const char *state, struct err *err)
{
	place_enter(record, state);
	place_set(record, "step", cJSON_CreateNumber((double)number_of(record->place, "step") + 1));
	return place_write(record, err);
}

static bool leave_pod(const struct sandbox_record *record, const struct pod *pod, struct err *err)
{
	place_enter(record, "paused");
	place_set(record, "pod", NULL);
	if (!place_write(record, err))
		return false;
	pod_delete(pod->name);
	return true;
}

/* Each of these two writes the next state. failure says why that is not the one intended. */
static bool finish_pause(struct sandbox_record *record, const struct pod *pod, struct err *failure,
			 struct err *err)
{
	AUTO(cJSON_Delete) cJSON *call = cJSON_CreateObject();

	json_add_int(call, "step", number_of(record->place, "step"));
	json_add_bool(call, "keepsMemory", place_has(record, "hasMemory"));
	json_add_bool(call, "mayDropMemory", place_has(record, "mayDropMemory"));

	AUTO(cJSON_Delete) cJSON *reply =
		bucket_grant(call, record->key, text_of(record->place, "export"), true, failure)
			? pod_call(pod, "pause", call, failure)
			: NULL;

	if (!reply) {
		err_wrap(failure, "cannot pause the sandbox");
		place_set(record, "lifetimeMs", NULL);
		return begin_step(record, "resuming", err);
	}
	*failure = (struct err){ 0 };
	place_set(record, "hasMemory",
		  cJSON_CreateBool(cJSON_IsTrue(json_get(reply, "hasMemory"))));
	report_event("paused %s", record->id);
	return leave_pod(record, pod, err);
}

/* With no lifetime it undoes a pause, and the pod may have the only copy. */
static bool finish_resume(struct sandbox_record *record, const struct pod *pod, struct err *failure,
			  struct err *err)
{
	bool is_undoing = !json_get(record->place, "lifetimeMs");
	AUTO(cJSON_Delete) cJSON *template = template_of_export(
		record, text_of(record->place, "export"),
		place_has(record, "hasMemory") && place_has(record, "wantsMemory"));

	if (!start_in_pod(record, pod, template, is_undoing ? err : failure))
		return !is_undoing && leave_pod(record, pod, err);
	if (is_undoing) {
		place_set(record, "rules", NULL);
	} else {
		*failure = (struct err){ 0 };
		begin_lifetime(record, number_of(record->place, "lifetimeMs"));
	}
	record->paused_at = 0;
	place_enter(record, "running");
	place_set(record, "export", NULL);
	place_set(record, "drained", NULL);
	report_event("resumed %s in the pod %s", record->id, pod->name);
	return place_write(record, err);
}

bool move_settle(struct sandbox_record *record, struct err *err)
{
	struct err failure = { 0 };
	struct pod pod;

	while (place_is(record, "pausing resuming")) {
		bool moved = place_check_pod(record, &pod, err) &&
			     (pod.phase == POD_LOST ||
			      (place_is(record, "pausing") ? finish_pause : finish_resume)(
				      record, &pod, &failure, err));

		if (moved)
			continue;

		/* Another gateway has got there first, and its outcome counts. */
		if (!is_outdated(err) || !place_peek(record, record->id, err))
			return false;
		*err = failure = (struct err){ 0 };
	}
	if (!place_check_kept(record, err))
		return false;
	if (failure.kind)
		*err = failure;
	return !failure.kind;
}

bool move_to_store(struct sandbox_record *record, enum pause_kind kind, struct err *err)
{
	if (!place_is(record, "running"))
		return err_outdated(err);

	/* To its callers a drained one still runs. */
	record->paused_at = place_has(record, "drained") ? 0 : unix_ms();
	place_set(record, "export", cJSON_CreateString(bucket_new_label().text));
	place_set(record, "hasMemory", cJSON_CreateBool(kind != PAUSE_WITHOUT_MEMORY));
	place_set(record, "mayDropMemory", cJSON_CreateBool(kind == PAUSE_AT_LEAST_DISK));
	return begin_step(record, "pausing", err) && move_settle(record, err) &&
	       (place_is(record, "paused") || err_outdated(err));
}

bool move_stay_in_store(struct sandbox_record *record, bool keeps_memory, struct err *err)
{
	record->paused_at = unix_ms();
	place_set(record, "drained", NULL);
	if (!keeps_memory)
		place_set(record, "hasMemory", cJSON_CreateFalse());
	return place_write(record, err);
}

bool move_from_store(struct sandbox_record *record, bool wants_memory, int64_t lifetime_ms,
		     struct err *err)
{
	struct pod pod;

	if (!place_is(record, "paused"))
		return err_outdated(err);
	if (!take_pod(record, &pod, 0, err))
		return false;
	place_set(record, "wantsMemory", cJSON_CreateBool(wants_memory));
	place_set(record, "lifetimeMs", cJSON_CreateNumber((double)lifetime_ms));
	if (!begin_step(record, "resuming", err)) {
		pod_delete(pod.name);
		return false;
	}
	return move_settle(record, err) && (place_is(record, "running") || err_outdated(err));
}
