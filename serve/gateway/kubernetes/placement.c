#include "serve/gateway/kubernetes/placement.h"

#include "serve/gateway/call.h"
#include "serve/gateway/documents.h"
#include "serve/gateway/gateway.h"
#include "serve/gateway/kubernetes/bucket.h"
#include "serve/gateway/kubernetes/pods.h"
#include "util/report.h"

void place_set(const struct sandbox_record *record, const char *key, cJSON *value)
{
	cJSON_DeleteItemFromObjectCaseSensitive(record->place, key);
	if (value)
		json_add(record->place, key, value);
}

void place_enter(const struct sandbox_record *record, const char *state)
{
	place_set(record, "state", cJSON_CreateString(state));
	place_set(record, "since", cJSON_CreateNumber((double)unix_ms()));
}

/* In memory the place has the revision, so that a copy of the record has it too. */
static bool take_document(struct sandbox_record *record, const char *id, bool latest,
			  struct err *err)
{
	AUTO(free) char *own_id = xstrdup(id);
	AUTO(free) char *name = xasprintf(SANDBOX_DOCUMENTS "%s", id);
	AUTO(cJSON_Delete) cJSON *document = NULL;
	struct err failure = { .kind = ERR_NOT_FOUND };

	if (record_id_is_valid(id))
		document = latest ? gateway.documents->read(name, &failure)
				  : gateway.documents->peek(name);
	record_release(record);
	if (!document && failure.kind == ERR_NOT_FOUND)
		return err_set(err, ERR_NO_SUCH_SANDBOX, "the sandbox '%.64s' was not found",
			       own_id);
	if (!document) {
		*err = failure;
		return false;
	}
	if (!record_from_json(record, document) || !cJSON_IsObject(record->place))
		return err_set(err, ERR_FAILED, "the record of the sandbox '%s' is damaged",
			       own_id);
	place_set(record, "revision", cJSON_DetachItemFromObject(document, "revision"));
	return true;
}

bool place_peek(struct sandbox_record *record, const char *id, struct err *err)
{
	return take_document(record, id, false, err);
}

bool place_read(struct sandbox_record *record, const char *id, struct err *err)
{
	return take_document(record, id, true, err);
}

bool place_write(const struct sandbox_record *record, struct err *err)
{
	AUTO(free) char *name = xasprintf(SANDBOX_DOCUMENTS "%s", record->id);
	AUTO(cJSON_Delete) cJSON *document = record_to_json(record);
	cJSON *revision = cJSON_DetachItemFromObject(json_get(document, "place"), "revision");

	if (revision)
		json_add(document, "revision", revision);
	if (!gateway.documents->write(name, document, err))
		return false;
	place_set(record, "revision", cJSON_DetachItemFromObject(document, "revision"));
	return true;
}

bool place_remove(const struct sandbox_record *record, struct err *err)
{
	AUTO(free) char *name = xasprintf(SANDBOX_DOCUMENTS "%s", record->id);

	if (!gateway.documents->remove(name, record->place, err))
		return false;
	pod_delete(text_of(record->place, "pod"));
	bucket_drop_export(record->key, text_of(record->place, "export"));
	report_event("removed %s", record->id);
	return true;
}

/* One that runs names no export, so it never goes back to an older moment. */
bool place_check_pod(struct sandbox_record *record, struct pod *pod, struct err *err)
{
	const char *label = text_of(record->place, "export");
	bool is_stored = false;

	if (!pod_find(pod, text_of(record->place, "pod"), err))
		return false;
	if (pod->phase != POD_LOST)
		return true;
	if (*label && !bucket_has_export(record->key, label, &is_stored, err))
		return false;
	place_enter(record, is_stored ? "paused" : "lost");
	place_set(record, "pod", NULL);
	if (!is_stored)
		json_add_string(record->place, "why", pod->reason);
	if (!place_write(record, err))
		return false;
	report_event("%s %s, since %s", is_stored ? "paused" : "lost", record->id, pod->reason);
	if (!pod->is_going)
		pod_delete(pod->name);
	return true;
}

bool place_check_kept(const struct sandbox_record *record, struct err *err)
{
	if (!place_is(record, "lost"))
		return true;
	err_set(err, ERR_NO_SUCH_SANDBOX, "the sandbox '%s' was lost, since %s", record->id,
		text_of(record->place, "why"));
	return err_hint(err, LOST_HINT);
}
