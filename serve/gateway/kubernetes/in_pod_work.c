#include "serve/gateway/kubernetes/in_pod_work.h"

#include <pthread.h>

#include "image/checkpoint.h"
#include "image/pin.h"
#include "image/portable/portable.h"
#include "sandbox/history.h"
#include "sandbox/named.h"
#include "sandbox/pause.h"
#include "serve/gateway/backend.h"
#include "serve/gateway/call.h"
#include "serve/gateway/kubernetes/pod_protocol.h"
#include "serve/gateway/ready.h"
#include "serve/gateway/sandboxes.h"
#include "serve/gateway/templates/builder.h"
#include "serve/gateway/templates/source.h"
#include "serve/gateway/templates/uploads.h"
#include "util/files.h"
#include "util/text.h"

#define FETCHED "fetched"
#define EXPORT_TAG "gateway-export"
#define CA_MAX_BYTES (64 * KIB)

/* The gateways keep the time. */
#define LIFETIME_MS (INT64_C(1) << 40)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sandbox_record record;
static int64_t latest_step;
static bool should_run, has_memory;
static char *paused_as; /* the label, once that export is whole */

/* Each is set once, and read without the lock. */
static struct client *_Atomic sandbox;
static char *_Atomic build_dir;

void work_open(const char *ready_template)
{
	AUTO(template_release) struct template template = { 0 };
	const struct sandbox_record usual = { .key = "",
					      .cpus = gateway.base.machine.cpus,
					      .memory_mib = gateway.base.machine.memory_mib,
					      .disk_mib = gateway.base.machine.disk_mib };
	AUTO(spec_release) struct sandbox_spec spec = sandbox_spec_for(&usual);
	struct err err = { 0 };

	ready_open();
	if (!ready_template)
		return;
	if (!template_find(&template, "", ready_template, &err)) {
		report_warning("no VM is kept ready: %s", err.message);
		return;
	}

	bool fits = template.cpus == usual.cpus && template.memory_mib == usual.memory_mib;

	if (template.disk_mib)
		spec.machine.disk_mib = template.disk_mib;
	ready_hold(&template, fits ? text_at(template.source->outcome, "checkpoint") : NULL, &spec);
}

static struct objects *open_store(const cJSON *call, struct err *err)
{
	const cJSON *store = json_get(call, "store");

	return objects_open_relay(text_of(store, "endpoint"), text_of(store, "grant"), err);
}

/* Programs that go on from the checkpoint trust this CA, so it goes with them. */
static bool send_export(const cJSON *call, const char *home, const char *tag, bool disk_only,
			struct err *err)
{
	AUTO(objects_close) struct objects *objects = open_store(call, err);
	AUTO(cJSON_Delete) cJSON *notes = cJSON_CreateObject();
	AUTO(free) char *ca_file = named_ca_file(home);
	AUTO(buf_release) struct buf ca = { 0 };
	const struct portable_export request = { text_of(call, "label"), home, tag, disk_only,
						 notes };

	if (!objects || (path_exists(ca_file) && !read_file(ca_file, CA_MAX_BYTES, &ca, err)))
		return false;
	json_add_string(notes, "ca", buf_str(&ca));
	return portable_export(objects, &request, NULL, err);
}

/* Returns the folder of a new build of that template, for the caller to free. */
static char *add_build(const char *key, const char *name, struct err *err)
{
	AUTO(free) char *folder = stored_folder(key);
	AUTO(close) int held = stored_lock(folder, err);
	AUTO(stored_release) struct stored stored = { 0 };
	AUTO(strlist_release) struct strlist tags = { 0 };

	strlist_add(&tags, DEFAULT_TAG);

	AUTO(free) char *id = held < 0 ? NULL
				       : stored_add_build(&stored, folder, name, &tags,
							  cJSON_CreateObject(), err);

	return id ? stored_build_dir(&stored, id) : NULL;
}

/* Most sandboxes come from an image that this pod has too. */
static void find_own_images(struct strlist *files)
{
	AUTO(free) char *builtin = gateway_path("builtin");
	AUTO(free) char *images = store_state_path("images", &(struct err){ 0 });
	AUTO(strlist_release) struct strlist dirs = { 0 };
	struct err ignored = { 0 };

	store_list(builtin, &dirs, &ignored);
	for (size_t i = 0; i < dirs.count; i++) {
		AUTO(free) char *home = path_join(dirs.items[i], BUILD_CONTENT);

		free(dirs.items[i]);
		dirs.items[i] = pinned_image_dir(home);
	}
	store_list(images, &dirs, &ignored);
	for (size_t i = 0; i < dirs.count; i++)
		list_dir_paths(dirs.items[i], "", files, &ignored);
}

static bool fetch_content(const cJSON *call, const char *dir, cJSON *outcome, struct err *err)
{
	AUTO(objects_close) struct objects *objects = open_store(call, err);
	AUTO(free) char *home = path_join(dir, BUILD_CONTENT);
	AUTO(free) char *ca_file = named_ca_file(home);
	AUTO(strlist_release) struct strlist at_hand = { 0 };

	find_own_images(&at_hand);

	const struct portable_import request = { text_of(call, "label"), home,
						 cJSON_IsTrue(json_get(outcome, "diskOnly")),
						 .at_hand = strlist_vector(&at_hand) };
	AUTO(cJSON_Delete) cJSON *manifest =
		objects ? portable_import(objects, &request, NULL, err) : NULL;
	const char *ca = text_of(json_get(manifest, "notes"), "ca");

	if (json_get(outcome, "checkpoint") || json_get(outcome, "isSnapshot")) {
		cJSON_DeleteItemFromObject(outcome, "checkpoint");
		json_add_string(outcome, "checkpoint", PORTABLE_TAG);
	}
	return manifest && (!*ca || write_file_atomic(ca_file, ca, strlen(ca), 0600, err));
}

/* Returns the name that the call's template has here. */
static const char *fetch_template(const cJSON *call, const char *key, struct err *err)
{
	const cJSON *template = json_get(call, "template");

	if (text_at(template, "name"))
		return text_at(template, "name");

	AUTO(free) char *dir = add_build(key, FETCHED, err);
	AUTO(close) int log = dir ? build_begin(dir, err) : -1;
	AUTO(cJSON_Delete) cJSON *outcome = cJSON_CreateObject();

	ready_let_go();
	pick_fields(outcome, template, OUTCOME_FIELDS);
	return log >= 0 && fetch_content(call, dir, outcome, err) &&
			       build_succeed(dir, outcome, err)
		       ? FETCHED
		       : NULL;
}

static bool make_sandbox(const cJSON *call, struct err *err)
{
	AUTO(template_release) struct template template = { 0 };

	record_release(&record);
	if (!record_from_json(&record, json_get(call, "record")))
		return err_set(err, ERR_INVALID, "the pod cannot read the sandbox's record");

	const char *name = fetch_template(call, record.key, err);

	if (!name || !template_find(&template, record.key, name, err) ||
	    !local_backend.create(&record, LIFETIME_MS, &template, err))
		return false;
	sandbox = client_locate(record.id, err);
	return sandbox != NULL;
}

static bool take_step(const cJSON *call, struct err *err)
{
	if (number_of(call, "step") < latest_step)
		return err_set(err, ERR_FAILED, "the call has come too late");
	latest_step = number_of(call, "step");
	return true;
}

static bool start(const cJSON *call, cJSON *reply, struct err *err)
{
	(void)reply;
	if (!take_step(call, err))
		return false;
	if (!sandbox)
		return should_run = make_sandbox(call, err);
	if (!streq(record.id, text_of(json_get(call, "record"), "id")))
		return err_set(err, ERR_FAILED, "the pod has another sandbox");
	free(take_ptr(&paused_as));
	if (should_run || owner_is_alive(sandbox->dir))
		return should_run = true;

	/* With its latest network rules. */
	record_release(&record);
	record_from_json(&record, json_get(call, "record"));
	return should_run = sandbox_resume(&record, sandbox, true, LIFETIME_MS, err);
}

/* Only a checkpoint can be exported, so the disk alone is that of a guest which has just booted. */
static bool halt(const cJSON *call, struct err *err)
{
	bool keeps_memory = cJSON_IsTrue(json_get(call, "keepsMemory"));

	if (pause_has_memory(sandbox->dir))
		return true;
	if ((has_memory = keeps_memory && sandbox_pause(&record, sandbox, true, err)))
		return true;
	return (!keeps_memory || cJSON_IsTrue(json_get(call, "mayDropMemory"))) &&
	       sandbox_pause(&record, sandbox, false, err) &&
	       sandbox_resume(&record, sandbox, false, LIFETIME_MS, err) &&
	       sandbox_pause(&record, sandbox, true, err);
}

static bool pause_and_export(const cJSON *call, cJSON *reply, struct err *err)
{
	if (!take_step(call, err))
		return false;
	should_run = false;
	if (!paused_as) {
		AUTO(free) char *tag = halt(call, err) ? pause_tag(sandbox->dir) : NULL;

		if (!tag || !send_export(call, sandbox->dir, tag, !has_memory, err))
			return false;
		paused_as = xstrdup(text_of(call, "label"));
	}
	json_add_bool(reply, "hasMemory", has_memory);
	return streq(paused_as, text_of(call, "label")) ||
	       err_set(err, ERR_FAILED, "the sandbox is paused under another label");
}

static bool export_present(const cJSON *call, cJSON *reply, struct err *err)
{
	AUTO(free) char *dir = checkpoint_dir(sandbox->dir, EXPORT_TAG, err);
	AUTO(cJSON_Delete) cJSON *taken = history_checkpoint(sandbox, EXPORT_TAG, err);
	bool sent = taken && send_export(call, sandbox->dir, EXPORT_TAG,
					 cJSON_IsTrue(json_get(call, "diskOnly")), err);

	json_add_int(reply, "bytes", (int64_t)tree_size(dir));
	history_delete(sandbox, EXPORT_TAG, &(struct err){ 0 });
	return sent;
}

static bool fetch_upload(struct objects *objects, const char *folder, const char *hash,
			 struct err *err)
{
	struct upload *upload = upload_begin(folder, hash, err);
	bool fetched = upload, is_whole = false;

	for (unsigned number = 0; fetched && !is_whole; number++) {
		AUTO(free) char *key = xasprintf("uploads/%s.%u", hash, number);
		AUTO(buf_release) struct buf piece = { 0 };

		fetched = objects_get(objects, key, UPLOAD_PIECE_BYTES, &piece, err) &&
			  upload_write(upload, piece.data, piece.len, err);
		is_whole = piece.len < UPLOAD_PIECE_BYTES;
	}
	fetched = fetched && upload_finish(upload, err);
	if (upload)
		upload_free(upload);

	/* uploads_reserve says what is missing. */
	return fetched || err->kind == ERR_NOT_FOUND;
}

static bool fetch_uploads(const cJSON *call, const cJSON *steps, const char *dir, struct err *err)
{
	AUTO(objects_close) struct objects *objects = open_store(call, err);
	AUTO(free) char *folder = stored_folder(text_of(call, "key"));
	AUTO(free) char *work = path_join(dir, BUILD_WORK);
	const cJSON *step;

	cJSON_ArrayForEach(step, steps)
		if (!objects || (streq(text_of(step, "type"), "COPY") &&
				 !fetch_upload(objects, folder, text_of(step, "filesHash"), err)))
			return false;
	return uploads_reserve(folder, steps, work, err);
}

static bool begin_build(const cJSON *call, cJSON *reply, struct err *err)
{
	const char *key = text_of(call, "key");
	AUTO(cJSON_Delete) cJSON *request = cJSON_Duplicate(json_get(call, "request"), true);
	const char *parent = json_get(call, "template") ? fetch_template(call, key, err) : "";
	AUTO(free) char *dir = parent ? add_build(key, "built", err) : NULL;
	const struct build_job job = { dir, key, json_get(call, "details"), request };

	(void)reply;
	if (dir && *parent)
		cJSON_ReplaceItemInObject(request, "fromTemplate", cJSON_CreateString(parent));
	if (!dir || !fetch_uploads(call, json_get(request, "steps"), dir, err) ||
	    !build_launch(&job, true, err))
		return false;
	build_dir = take_ptr(&dir);
	return true;
}

static bool finish_build(const cJSON *call, cJSON *reply, struct err *err)
{
	AUTO(free) char *home = path_join(build_dir, BUILD_CONTENT);
	cJSON *outcome = NULL;
	enum build_status status = build_status(build_dir, &outcome);

	if (outcome)
		json_add(reply, "outcome", outcome);
	return status != BUILD_READY ||
	       send_export(call, home, text_at(outcome, "checkpoint"), false, err);
}

static bool read_log(cJSON *reply, struct err *err)
{
	AUTO(buf_release) struct buf text = { 0 };
	bool is_read = sandbox ? local_backend.read_log(sandbox, &text, err)
			       : !build_dir || build_log_read(build_dir, &text, err);

	json_add_bytes(reply, "text", buf_str(&text), text.len);
	return is_read;
}

typedef bool work_fn(const cJSON *call, cJSON *reply, struct err *err);

static work_fn *find_work(const char *word)
{
	if (build_dir)
		return streq(word, "finish") ? finish_build : NULL;
	if (streq(word, "start"))
		return start;
	if (!sandbox)
		return streq(word, "build") ? begin_build : NULL;
	if (streq(word, "pause"))
		return pause_and_export;
	return streq(word, "export") ? export_present : NULL;
}

bool work_do(const char *word, const cJSON *call, cJSON *reply, struct err *err)
{
	if (streq(word, "log"))
		return read_log(reply, err);
	pthread_mutex_lock(&lock);

	work_fn *work = find_work(word);
	bool done = work ? work(call, reply, err)
			 : err_set(err, ERR_FAILED, "the pod cannot do '%.20s' now", word);

	pthread_mutex_unlock(&lock);
	return done;
}

int work_connect_to_owner(struct err *err)
{
	int socket = sandbox ? owner_connect(sandbox->dir, err) : -1;

	if (socket >= 0)
		set_nonblocking(socket);
	else if (!sandbox)
		err_set(err, ERR_NOT_RUNNING, "the pod has no sandbox");
	return socket;
}

bool work_has_begun(void)
{
	if (pthread_mutex_trylock(&lock) != 0)
		return true;
	pthread_mutex_unlock(&lock);
	return sandbox;
}

bool work_check(struct err *err)
{
	if (pthread_mutex_trylock(&lock) != 0)
		return true;

	bool has_ended = should_run && !owner_is_alive(sandbox->dir);

	pthread_mutex_unlock(&lock);
	return !has_ended || err_set(err, ERR_GUEST_LOST, "the sandbox has ended");
}
