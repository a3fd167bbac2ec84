/* The four calls of an SDK's build: ask for one, upload its files, start it, and follow it. */
#include <inttypes.h>

#include "image/sha256.h"
#include "serve/gateway/backend.h"
#include "serve/gateway/call.h"
#include "serve/gateway/keys.h"
#include "serve/gateway/templates/builder.h"
#include "serve/gateway/templates/lists.h"
#include "serve/gateway/templates/pull.h"
#include "serve/gateway/templates/recipe.h"
#include "serve/gateway/templates/routes.h"
#include "serve/gateway/templates/uploads.h"
#include "util/files.h"
#include "util/text.h"

#define UPLOAD_LINK_MS (3600 * INT64_C(1000))
#define LOG_PAGE_BYTES (256 * KIB)

static cJSON *read_machine(const cJSON *body, struct err *err)
{
	const struct gateway_limits *limits = &gateway.limits;
	int64_t cpus = gateway.base.machine.cpus, memory_mib = gateway.base.machine.memory_mib;
	int64_t free_mib = 0;

	if (!field_int(body, "cpuCount", 1, limits->cpus, &cpus, err) ||
	    !field_int(body, "memoryMB", SPEC_FIELD(machine.memory_mib)->min, limits->memory_mib,
		       &memory_mib, err) ||
	    !field_int(body, "minFreeDiskMb", 0, limits->disk_mib, &free_mib, err))
		return NULL;

	cJSON *details = cJSON_CreateObject();

	json_add_int(details, "cpus", cpus);
	json_add_int(details, "memoryMiB", memory_mib);
	json_add_int(details, "freeDiskMiB", free_mib);
	return details;
}

static bool read_names(const cJSON *body, struct template_name *name, struct strlist *tags,
		       struct err *err)
{
	const char *text = "";

	if (!field_string(body, "alias", &text, err) || !field_string(body, "name", &text, err) ||
	    !read_new_name(text, name, err))
		return false;
	if (*name->tag)
		strlist_add(tags, name->tag);
	if (!read_tags(body, tags, err))
		return false;
	if (!tags->count)
		strlist_add(tags, DEFAULT_TAG);
	return true;
}

bool gateway_build_create(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = call_fields(
		request, STRINGS("name", "alias", "tags", "cpuCount", "memoryMB", "minFreeDiskMb"),
		err);
	AUTO(strlist_release) struct strlist tags = { 0 };
	AUTO(stored_release) struct stored stored = { 0 };
	AUTO(free) char *folder = stored_folder(call_of(request)->key);
	struct template_name name;
	AUTO(cJSON_Delete) cJSON *details =
		body && read_names(body, &name, &tags, err) ? read_machine(body, err) : NULL;
	AUTO(close) int lock = details ? stored_lock(folder, err) : -1;
	AUTO(free) char *id = lock < 0 ? NULL
				       : stored_add_build(&stored, folder, name.name, &tags,
							  take_ptr(&details), err);

	if (!id)
		return false;

	cJSON *reply = cJSON_CreateObject();

	json_add_string(reply, "templateID", stored.id);
	json_add_string(reply, "buildID", id);
	json_add_bool(reply, "public", false);
	json_add_strings(reply, "names", STRINGS(stored.name));
	json_add_strings(reply, "aliases", STRINGS(stored.name));
	json_add_strings(reply, "tags", strlist_vector(&tags));
	return reply_status(request, 202, reply);
}

static char *upload_subject(const char *folder_name, const char *hash, const char *expiry)
{
	return xasprintf("%s/%s/%s", folder_name, hash, expiry);
}

/* The SDK sends no key with the upload, so the link has a token. */
bool gateway_upload_link(struct request *request, struct err *err)
{
	const char *hash = request->segments.items[1];
	const char *host = headers_get(&request->headers, "Host");
	const char *forwarded = headers_get(&request->headers, "X-Forwarded-Proto");
	AUTO(free) char *folder = stored_folder(call_of(request)->key);
	AUTO(stored_release) struct stored stored = { 0 };
	struct template_name name;

	if (!open_callers(request, request->segments.items[0], &stored, &name, err))
		return false;
	if (!sha256_is_valid(hash) || !host)
		return err_set(err, ERR_INVALID,
			       "give a Host, and a hash of 64 lower-case hex digits");

	AUTO(free) char *expiry = xasprintf("%" PRId64, unix_ms() + UPLOAD_LINK_MS);
	AUTO(free) char *subject = upload_subject(path_name(folder), hash, expiry);
	bool has_tls = gateway.tls_certificate || (forwarded && streq(forwarded, "https"));
	AUTO(free) char *url =
		xasprintf("http%s://%s" UPLOAD_ROUTE "%s?token=%s", has_tls ? "s" : "", host,
			  subject, token_for("upload", subject).text);
	cJSON *reply = cJSON_CreateObject();

	json_add_bool(reply, "present", upload_exists(folder, hash));
	json_add_string(reply, "url", url);
	return reply_status(request, 201, reply);
}

static bool take_upload(struct request *request, const char *data, size_t len, struct err *err)
{
	struct upload *upload = call_of(request)->state;

	if (len)
		return upload_write(upload, data, len, err);

	AUTO(free) char *folder = gateway_path("templates/%s", request->segments.items[0]);

	return upload_finish(upload, err) &&
	       (!gateway.backend->keep_upload ||
		gateway.backend->keep_upload(folder, request->segments.items[1], err)) &&
	       reply_status(request, 200, NULL);
}

bool gateway_upload(struct request *request, struct err *err)
{
	char *const *segments = request->segments.items;
	AUTO(free) char *subject = upload_subject(segments[0], segments[1], segments[2]);
	struct call *call = call_of(request);

	if (!token_is(strlist_get_env(&request->query, "token"), "upload", subject) ||
	    !sha256_is_valid(segments[1]) ||
	    !parse_uint(segments[2], (uint64_t)unix_ms(), UINT64_MAX, &(uint64_t){ 0 }))
		return request_refuse(request, 401, err,
				      "the upload's link is wrong or has expired");

	AUTO(free) char *folder = gateway_path("templates/%s", segments[0]);

	if (!(call->state = upload_begin(folder, segments[1], err)))
		return false;
	call->free_state = upload_free;
	request->take_body = take_upload;
	return true;
}

/* Returns its folder, which the caller frees. */
static char *find_build(struct request *request, struct stored *stored, const cJSON **build,
			struct err *err)
{
	const char *id = request->segments.items[1];
	struct template_name name;

	if (!open_callers(request, request->segments.items[0], stored, &name, err))
		return NULL;
	if ((*build = stored_build(stored, id)))
		return stored_build_dir(stored, id);
	err_set(err, ERR_NOT_FOUND, "the build '%.40s' does not exist", id);
	return NULL;
}

/* Drops an empty text, which stands for none. */
static bool check_text(cJSON *body, const char *key, struct err *err)
{
	const char *text = "";

	if (!field_string(body, key, &text, err))
		return false;
	if (strlen(text) > TEMPLATE_WORD_MAX)
		return err_set(err, ERR_INVALID, "\"%s\" has more than %s", key,
			       format_size(TEMPLATE_WORD_MAX).text);
	if (!*text)
		cJSON_DeleteItemFromObjectCaseSensitive(body, key);
	return true;
}

static bool check_request(cJSON *body, struct err *err)
{
	AUTO(template_recipe_release) struct template_recipe recipe = { 0 };

	for (const char *const *key = STRINGS("fromImage", "fromTemplate", "startCmd", "readyCmd");
	     *key; key++)
		if (!check_text(body, *key, err))
			return false;
	if (!json_get(body, "fromImage") == !json_get(body, "fromTemplate"))
		return err_set(err, ERR_INVALID, "give either \"fromImage\" or \"fromTemplate\"");
	template_recipe_begin(&recipe, TEMPLATE_USER, NULL);
	return field_bool(body, "force", &(bool){ false }, err) &&
	       (!json_get(body, "fromImage") || pull_check(body, err)) &&
	       template_recipe_add(&recipe, json_get(body, "steps"), NULL, err);
}

bool gateway_build_start(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body =
		call_fields(request,
			    STRINGS("fromImage", "fromTemplate", "fromImageRegistry", "force",
				    "steps", "startCmd", "readyCmd"),
			    err);
	struct build_job job = { .key = call_of(request)->key, .request = body };
	AUTO(free) char *folder = stored_folder(job.key);
	AUTO(close) int lock = body && check_request(body, err) ? stored_lock(folder, err) : -1;
	AUTO(stored_release) struct stored stored = { 0 };
	AUTO(free) char *dir = lock < 0 ? NULL : find_build(request, &stored, &job.details, err);
	AUTO(free) char *work = dir ? path_join(dir, BUILD_WORK) : NULL;

	if (!(job.dir = dir))
		return false;
	if (stored_status(&stored, text_at(job.details, "id"), NULL) != BUILD_WAITING)
		return err_set(err, ERR_CONFLICT, "that build has been started already");
	if (gateway.backend->launch_build) {
		/* It takes long, and its record is safe without the lock. */
		close_fd(&lock);
		return gateway.backend->launch_build(&job, &stored, err) &&
		       reply_status(request, 202, NULL);
	}
	return uploads_reserve(folder, json_get(body, "steps"), work, err) &&
	       build_launch(&job, false, err) && reply_status(request, 202, NULL);
}

/* From the text if there is any, and else from the folder. */
static void add_log(cJSON *entries, const char *dir, const struct buf *text, uint64_t offset)
{
	AUTO(log_reader_release) struct log_reader reader = {
		text->len ? fmemopen(text->data, text->len, "r") : NULL
	};
	struct log_entry entry;

	for (size_t count = 0, bytes = 0; build_log_next(&reader, dir, &entry); count++) {
		if (count < offset)
			continue;
		if ((bytes += strlen(entry.text) + 100) > LOG_PAGE_BYTES)
			return;

		cJSON *object = json_add_object(entries, NULL);

		json_add_time(object, "timestamp", entry.at);
		json_add_string(object, "level", entry.is_warning ? "warn" : "info");
		json_add_string(object, "message", entry.text);
	}
}

bool gateway_build_status(struct request *request, struct err *err)
{
	const char *offset_text = strlist_get_env(&request->query, "logsOffset");
	AUTO(stored_release) struct stored stored = { 0 };
	AUTO(cJSON_Delete) cJSON *outcome = NULL;
	const cJSON *build;
	AUTO(free) char *dir = find_build(request, &stored, &build, err);
	uint64_t offset = 0;

	if (!dir)
		return false;
	if (offset_text && !parse_uint(offset_text, 0, UINT32_MAX, &offset))
		return err_set(err, ERR_INVALID, "logsOffset must be a whole number");

	AUTO(buf_release) struct buf log = { 0 };

	if (gateway.backend->read_build_log &&
	    !gateway.backend->read_build_log(call_of(request)->key, build, &log, err))
		return false;

	enum build_status status = stored_status(&stored, text_at(build, "id"), &outcome);
	cJSON *reply = cJSON_CreateObject();

	json_add_string(reply, "templateID", stored.id);
	json_add_string(reply, "buildID", text_at(build, "id"));
	json_add_string(reply, "status", build_status_name(status));
	json_add_array(reply, "logs");
	add_log(json_add_array(reply, "logEntries"), dir, &log, offset);
	if (status == BUILD_FAILED) {
		cJSON *reason = json_add_object(reply, "reason");

		json_add_string(reason, "message", text_at(outcome, "error"));
		if (text_at(outcome, "step"))
			json_add_string(reason, "step", text_at(outcome, "step"));
	}
	return reply_status(request, 200, reply);
}
