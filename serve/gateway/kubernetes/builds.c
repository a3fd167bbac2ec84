#include "serve/gateway/kubernetes/builds.h"

#include <fcntl.h>

#include "serve/gateway/call.h"
#include "serve/gateway/documents.h"
#include "serve/gateway/gateway.h"
#include "serve/gateway/kubernetes/bucket.h"
#include "serve/gateway/kubernetes/pod_client.h"
#include "serve/gateway/kubernetes/pod_protocol.h"
#include "serve/gateway/kubernetes/pods.h"
#include "serve/gateway/templates/builder.h"
#include "serve/gateway/templates/uploads.h"
#include "util/files.h"

#define STORE_TRIES 20

cJSON *template_for_pod(const struct template_source *source)
{
	if (source->stored.id)
		return cJSON_Duplicate(source->outcome, true);

	cJSON *template = cJSON_CreateObject();

	json_add_string(template, "name", source->name.name);
	return template;
}

bool keep_upload(const char *folder, const char *hash, struct err *err)
{
	const struct short_text place = bucket_folder_for(folder);
	AUTO(free) char *path = upload_path(folder, hash);
	AUTO(free) char *piece = xmalloc(UPLOAD_PIECE_BYTES);
	AUTO(close) int file = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t len = UPLOAD_PIECE_BYTES;

	/* A second upload of the same files may have taken them already. */
	if (file < 0)
		return errno == ENOENT || err_sys(err, errno, "cannot read the upload");
	unlink(path);
	if (!bucket_use_folder(place.text, err))
		return false;
	for (unsigned number = 0; len == UPLOAD_PIECE_BYTES; number++) {
		AUTO(free) char *key = xasprintf("%s/uploads/%s.%u", place.text, hash, number);

		if ((len = read_full(file, piece, UPLOAD_PIECE_BYTES)) < 0)
			return err_sys(err, errno, "cannot read the upload");
		if (!objects_put(bucket, key, piece, (size_t)len, err))
			return false;
	}
	return true;
}

static cJSON *describe_job(const struct build_job *job, struct err *err)
{
	const char *name = text_at(job->request, "fromTemplate");
	AUTO(template_source_close) struct template_source *parent =
		name ? template_source_open(job->key, name, false, err) : NULL;

	if (name && !parent)
		return NULL;

	cJSON *call = cJSON_CreateObject();
	const cJSON *template =
		parent ? json_add(call, "template", template_for_pod(parent)) : NULL;

	json_add_string(call, "key", job->key);
	json_add(call, "details", cJSON_Duplicate(job->details, true));
	json_add(call, "request", cJSON_Duplicate(job->request, true));
	bucket_grant(call, job->key, text_of(template, "export"), false, err);
	return call;
}

static void set_outcome(cJSON *build, const cJSON *from, const char *error)
{
	cJSON *outcome = json_add_object(build, "outcome");

	pick_fields(outcome, from, OUTCOME_FIELDS);
	if (error)
		json_add_string(outcome, "error", error);
	json_add_int(outcome, "finishedAt", unix_ms());
	cJSON_DeleteItemFromObject(build, "pod");
}

/* Each create changes the record, so after a slow step the build goes into the latest one. */
static bool store_build(const char *document, const cJSON *build, const char *earlier_pod,
			struct err *err)
{
	for (int tries = 0; tries < STORE_TRIES; tries++) {
		AUTO(cJSON_Delete) cJSON *record = gateway.documents->read(document, err);
		const struct stored stored = { .builds = json_get(record, "builds") };
		cJSON *latest = stored_build(&stored, text_at(build, "id"));

		if (!record)
			return false;
		if (cJSON_Compare(latest, build, true))
			return true;
		if (!latest || json_get(latest, "outcome") ||
		    !streq(text_of(latest, "pod"), earlier_pod))
			return err_outdated(err);
		cJSON_ReplaceItemViaPointer(stored.builds, latest, cJSON_Duplicate(build, true));
		if (gateway.documents->write(document, record, err))
			return true;
		if (!is_outdated(err))
			return false;
	}
	return false;
}

/* The record names the pod last, so that a gateway which is killed leaves a build that waits. */
bool launch_build(const struct build_job *job, struct stored *stored, struct err *err)
{
	cJSON *build = stored_build(stored, text_at(job->details, "id"));
	AUTO(free) char *document = stored_document(stored->dir);
	AUTO(cJSON_Delete) cJSON *call = describe_job(job, err);
	const struct pod_wish wish = { POD_BUILD, document, POD_CALL_MS, number_of(build, "cpus"),
				       number_of(build, "memoryMiB") };
	struct pod pod;

	/* As on one host, a parent that is missing fails the build and not the call. */
	if (!call && err->kind == ERR_NOT_FOUND) {
		set_outcome(build, NULL, err->message);
		json_add_string(json_get(build, "outcome"), "step", "base");
		return stored_save(stored, err);
	}
	if (!call || !pod_take(&pod, &wish, err))
		return false;

	AUTO(cJSON_Delete) cJSON *reply = pod_call(&pod, "build", call, err);

	json_add_string(build, "pod", pod.name);
	json_add_string(build, "key", job->key);
	if (reply && store_build(document, build, "", err))
		return true;
	pod_delete(pod.name);
	return false;
}

static char *log_key(const char *key, const cJSON *build)
{
	return xasprintf("%s/logs/%s", bucket_folder(key).text, text_of(build, "id"));
}

/* The log is stored before its pod goes. */
bool read_build_log(const char *key, const cJSON *build, struct buf *text, struct err *err)
{
	AUTO(free) char *log = log_key(key, build);
	struct pod pod;

	if (!json_get(build, "key") ||
	    (pod_peek(&pod, text_of(build, "pod")) && pod_read_log(&pod, text, err)))
		return true;
	return objects_get(bucket, log, 2 * BUILD_LOG_MAX_BYTES, text, err) ||
	       err->kind == ERR_NOT_FOUND;
}

bool builds_run(const cJSON *record)
{
	const cJSON *build;

	cJSON_ArrayForEach(build, json_get(record, "builds"))
		if (json_get(build, "pod"))
			return true;
	return false;
}

/* Gives the build its outcome, if it has ended. */
static bool ask_pod(cJSON *build, const struct pod *pod, struct err *err)
{
	const char *key = text_of(build, "key");
	const struct short_text label = bucket_new_label();
	AUTO(cJSON_Delete) cJSON *call = cJSON_CreateObject();
	AUTO(cJSON_Delete) cJSON *reply = bucket_grant(call, key, label.text, true, err)
						  ? pod_call(pod, "finish", call, err)
						  : NULL;
	AUTO(free) char *log = log_key(key, build);
	AUTO(buf_release) struct buf text = { 0 };

	if (!json_get(reply, "outcome"))
		return reply;
	if (!pod_read_log(pod, &text, err) ||
	    !objects_put(bucket, log, buf_str(&text), MIN(text.len, 2 * BUILD_LOG_MAX_BYTES), err))
		return false;
	set_outcome(build, json_get(reply, "outcome"), NULL);
	json_add_string(json_get(build, "outcome"), "export", label.text);
	return true;
}

bool builds_finish(const char *document, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *record = gateway.documents->peek(document);
	bool all_answered = true;
	cJSON *build;
	struct pod pod;

	cJSON_ArrayForEach(build, json_get(record, "builds")) {
		if (!json_get(build, "pod"))
			continue;

		AUTO(free) char *name = xstrdup(text_of(build, "pod"));

		if (!pod_find(&pod, name, err))
			return false;
		if (pod.phase >= POD_EVICTED)
			set_outcome(build, NULL, "the build was interrupted; start it again");
		else if (unix_ms() > pod.deadline + BUILD_TIMEOUT_MS)
			set_outcome(build, NULL, "the build took more than 4 hours");
		else
			all_answered &= ask_pod(build, &pod, err);
		if (!json_get(build, "outcome"))
			continue;
		if (!store_build(document, build, name, err))
			return false;
		pod_delete(pod.name);
		stored_tidy_document(document);
		return true;
	}
	return all_answered;
}
