#include "serve/gateway/kubernetes/secrets.h"

#include <inttypes.h>

#include "serve/gateway/documents.h"
#include "serve/gateway/gateway.h"
#include "serve/gateway/kubernetes/api.h"
#include "serve/gateway/kubernetes/pod_state.h"
#include "util/text.h"

#define MANAGER_LABEL "app.kubernetes.io/managed-by"
#define MANAGER "esq-gateway"

static void summarize(const cJSON *secret, struct buf *summary)
{
	const char *text = text_of(json_get(secret, "data"), "document");

	base64_decode(summary, text, strlen(text));
}

struct watch secrets = { "secrets", summarize };

struct listing {
	size_t skipped;
	struct strlist *rests;
};

static void add_rest(const char *name, void *summary, void *context)
{
	const struct listing *listing = context;

	(void)summary;
	strlist_add(listing->rests, name + listing->skipped);
}

static void list(const char *prefix, struct strlist *rests)
{
	AUTO(free) char *whole = xasprintf(SECRET_PREFIX "%s", prefix);

	mirror_visit(secrets.mirror, whole, add_rest, &(struct listing){ strlen(whole), rests });
}

static void set_revision(cJSON *document, uint64_t version)
{
	AUTO(free) char *text = xasprintf("%" PRIu64, version);

	cJSON_DeleteItemFromObjectCaseSensitive(document, "revision");
	json_add_string(document, "revision", text);
}

/* A damaged one comes as an empty one, so that it does not pass for missing. */
static cJSON *peek(const char *name)
{
	AUTO(free) char *whole = xasprintf(SECRET_PREFIX "%s", name);
	AUTO(buf_release) struct buf text = { 0 };
	uint64_t version = mirror_get(secrets.mirror, whole, &text);

	if (!version)
		return NULL;

	AUTO(cJSON_Delete) cJSON *parsed = json_parse(buf_str(&text), text.len, &(struct err){ 0 });
	cJSON *document = cJSON_IsObject(parsed) ? take_ptr(&parsed) : cJSON_CreateObject();

	set_revision(document, version);
	return document;
}

static cJSON *read_latest(const char *name, struct err *err)
{
	AUTO(free) char *whole = xasprintf(SECRET_PREFIX "%s", name);

	if (!watch_refresh(&secrets, whole, err))
		return NULL;

	cJSON *document = peek(name);

	if (!document)
		err_set(err, ERR_NOT_FOUND, "there is no Secret %s", whole);
	return document;
}

/* The next try then starts from the latest version. */
static bool note_failure(const char *whole, struct err *err)
{
	if (!is_outdated(err) && err->kind != ERR_NOT_FOUND)
		return false;
	return watch_refresh(&secrets, whole, err) && err_outdated(err);
}

static bool write_document(const char *name, cJSON *document, struct err *err)
{
	AUTO(free) char *whole = xasprintf(SECRET_PREFIX "%s", name);
	AUTO(free) char *kind = xstrndup(name, strcspn(name, "."));
	AUTO(buf_release) struct buf text = { 0 };
	AUTO(buf_release) struct buf encoded = { 0 };
	AUTO(cJSON_Delete) cJSON *secret = cJSON_CreateObject();
	cJSON *metadata = json_add_object(secret, "metadata");
	cJSON *labels = json_add_object(metadata, "labels");
	const char *revision = json_string(json_get(document, "revision"));

	json_print(&text, document);
	if (text.len > DOCUMENT_MAX_BYTES) {
		err_set(err, ERR_INVALID, "on Kubernetes, variables and metadata take %s at most",
			format_size(DOCUMENT_MAX_BYTES).text);
		return err_hint(err, "put large data in a file");
	}
	if (!revision && mirror_bytes(secrets.mirror) > DOCUMENTS_MAX_BYTES) {
		err_set(err, ERR_BUSY, "the records of sandboxes and templates take more than %s",
			format_size(DOCUMENTS_MAX_BYTES).text);
		return err_hint(err, "kill some paused sandboxes");
	}
	base64_encode(&encoded, text.data, text.len);
	json_add_string(json_add_object(secret, "data"), "document", encoded.data);
	json_add_string(metadata, "name", whole);
	json_add_string(metadata, "resourceVersion", revision);
	json_add_string(labels, MANAGER_LABEL, MANAGER);
	json_add_string(labels, COMPONENT_LABEL, kind);

	AUTO(cJSON_Delete) cJSON *stored = watch_send(&secrets, revision ? "PUT" : "POST",
						      revision ? whole : NULL, secret, err);

	if (stored)
		set_revision(document, object_version(stored));
	return stored || note_failure(whole, err);
}

static bool remove_document(const char *name, const cJSON *document, struct err *err)
{
	AUTO(free) char *whole = xasprintf(SECRET_PREFIX "%s", name);
	AUTO(cJSON_Delete) cJSON *options = cJSON_CreateObject();
	const char *revision = text_of(document, "revision");

	json_add_string(json_add_object(options, "preconditions"), "resourceVersion", revision);

	AUTO(cJSON_Delete) cJSON *reply = watch_send(&secrets, "DELETE", whole, options, err);

	if (reply)
		mirror_forget(secrets.mirror, whole, strtoull(revision, NULL, 10));
	return reply || note_failure(whole, err);
}

bool secrets_open(const char *kind, struct err *err)
{
	static const struct documents documents = { list, peek, read_latest, write_document,
						    remove_document };
	AUTO(free) char *labels = xasprintf(MANAGER_LABEL "=" MANAGER "," COMPONENT_LABEL "%s%s",
					    kind ? "=" : "", kind ? kind : "");

	gateway.documents = &documents;
	return api_open(err) && watch_open(&secrets, labels, !kind, err);
}
