/* A snapshot is a build of a template whose content is a copy of a sandbox's checkpoint. */
#include "image/checkpoint.h"
#include "sandbox/fork.h"
#include "sandbox/history.h"
#include "serve/client/streams.h"
#include "serve/gateway/backend.h"
#include "serve/gateway/call.h"
#include "serve/gateway/templates/lists.h"
#include "serve/gateway/templates/routes.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/guest/run.h"

#define SYNC_MS 120000

static cJSON *describe_snapshot(const char *id, const char *name, const char *tag)
{
	AUTO(free) char *full = xasprintf("%s:%s", name ? name : id, tag);
	cJSON *object = cJSON_CreateObject();

	json_add_string(object, "snapshotID", full);
	json_add_strings(object, "names", STRINGS(name ? full : NULL));
	return object;
}

/* A boot, or a build from the snapshot, sees only what has reached the disk. */
static bool flush_disk(const struct client *client, struct err *err)
{
	const struct process_spec spec = {
		.argv = STRINGS("sync"), .cwd = "/", .user = "root", .max_output = KIB
	};
	struct process_result result;

	return process_run(client_spawn(client, &spec, err),
			   &(struct run_io){ .deadline = now_ms() + SYNC_MS }, &result, err) &&
	       (!result.exit_code ||
		err_set(err, ERR_FAILED, "the guest could not flush its disk"));
}

static bool drop_memory(const char *dir, struct err *err)
{
	AUTO(strlist_release) struct strlist paths = { 0 };

	if (!store_list(dir, &paths, err))
		return false;
	for (size_t i = 0; i < paths.count; i++) {
		const char *name = path_name(paths.items[i]);

		if ((streq(name, "memory") || streq(name, "state") ||
		     skip_prefix(name, "pages-")) &&
		    !remove_tree(paths.items[i], err))
			return false;
	}
	return true;
}

static bool copy_sandbox(const struct client *client, const char *tag, const char *home,
			 struct err *err)
{
	AUTO(cJSON_Delete) cJSON *taken =
		flush_disk(client, err) ? history_checkpoint(client, tag, err) : NULL;
	AUTO(free) char *disk = disk_dir(home);
	bool copied = taken && make_dirs(home, err) && copy_checkpoint(client->dir, tag, home, err);

	if (taken)
		history_delete(client, tag, &(struct err){ 0 });
	return copied && remove_tree(disk, err);
}

static cJSON *describe_outcome(const struct sandbox_record *record, bool with_memory)
{
	cJSON *outcome = cJSON_CreateObject();

	json_add_bool(outcome, "isSnapshot", true);
	json_add_bool(outcome, "diskOnly", !with_memory);
	json_add_string(outcome, "user", record->user);
	json_add_string(outcome, "workdir", record->workdir);
	json_add_strings(outcome, "env", strlist_vector(&record->env));
	json_add_int(outcome, "cpus", record->cpus);
	json_add_int(outcome, "memoryMiB", record->memory_mib);
	json_add_int(outcome, "diskMiB", record->disk_mib);
	return outcome;
}

static bool fill(const struct call *call, const char *dir, bool with_memory, struct err *err)
{
	AUTO(free) char *tag = xasprintf("snapshot-%.8s", path_name(dir));
	AUTO(free) char *home = path_join(dir, BUILD_CONTENT);
	AUTO(free) char *checkpoint = checkpoint_dir(home, tag, err);
	AUTO(cJSON_Delete) cJSON *outcome = describe_outcome(&call->record, with_memory);

	if (!copy_sandbox(call->client, tag, home, err) ||
	    (!with_memory && !drop_memory(checkpoint, err)))
		return false;
	json_add_string(outcome, "checkpoint", tag);
	json_add_int(outcome, "bytes", (int64_t)tree_size(checkpoint));
	return build_succeed(dir, outcome, err);
}

static cJSON *describe_source(const struct sandbox_record *record)
{
	cJSON *details = cJSON_CreateObject();

	json_add_string(details, "sandbox", record->id);
	json_add_int(details, "cpus", record->cpus);
	json_add_int(details, "memoryMiB", record->memory_mib);
	return details;
}

/* Needs the lock, and takes the details. Returns the build's folder, for the caller to free. */
static char *add_build(const char *folder, const struct template_name *name, cJSON *details,
		       struct stored *stored, struct err *err)
{
	AUTO(strlist_release) struct strlist tags = { 0 };

	strlist_add(&tags, template_tag(name));

	AUTO(free) char *id = stored_add_build(stored, folder, *name->name ? name->name : NULL,
					       &tags, details, err);

	return id ? stored_build_dir(stored, id) : NULL;
}

static char *begin(const struct call *call, const char *folder, const struct template_name *name,
		   struct stored *stored, int *log, struct err *err)
{
	AUTO(close) int lock = stored_lock(folder, err);
	AUTO(free) char *dir =
		lock < 0 ? NULL
			 : add_build(folder, name, describe_source(&call->record), stored, err);

	return dir && (*log = build_begin(dir, err)) >= 0 ? take_ptr(&dir) : NULL;
}

/* The content goes to the store first, so the record gets a build that is ready. */
static bool share_snapshot(struct request *request, const struct template_name *name,
			   bool with_memory, struct err *err)
{
	const struct call *call = call_of(request);
	AUTO(free) char *folder = stored_folder(call->key);
	AUTO(stored_release) struct stored stored = { 0 };
	AUTO(cJSON_Delete) cJSON *details = describe_source(&call->record);
	cJSON *outcome = json_add(details, "outcome", describe_outcome(&call->record, with_memory));
	bool is_sent = flush_disk(call->client, err) &&
		       gateway.backend->snapshot(&call->record, call->client, outcome, err);
	AUTO(close) int lock = is_sent ? stored_lock(folder, err) : -1;
	AUTO(free) char *dir =
		lock < 0 ? NULL : add_build(folder, name, take_ptr(&details), &stored, err);

	if (!dir)
		return false;
	stored_tidy(folder, stored.id);
	return reply_status(request, 201,
			    describe_snapshot(stored.id, stored.name, template_tag(name)));
}

static bool take_snapshot(struct request *request, const struct template_name *name,
			  bool with_memory, struct err *err)
{
	const struct call *call = call_of(request);
	AUTO(free) char *folder = stored_folder(call->key);
	AUTO(stored_release) struct stored stored = { 0 };
	AUTO(close) int log = -1;
	AUTO(free) char *dir = begin(call, folder, name, &stored, &log, err);

	if (!dir)
		return false;

	bool taken = fill(call, dir, with_memory, err);

	close_fd(&log);

	AUTO(close) int lock = stored_lock(folder, &(struct err){ 0 });

	if (lock >= 0)
		stored_tidy(folder, stored.id);
	return taken && reply_status(request, 201,
				     describe_snapshot(stored.id, stored.name, template_tag(name)));
}

bool gateway_snapshot_create(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = call_fields(request, STRINGS("name", "memory"), err);
	const char *id = request->segments.items[0], *text = NULL;
	struct template_name name = { 0 };
	bool with_memory = true;

	if (!body || !field_string(body, "name", &text, err) ||
	    !field_bool(body, "memory", &with_memory, err) ||
	    (text && !read_new_name(text, &name, err)))
		return false;

	AUTO(turn_end) struct turn *turn =
		call_find_sandbox(request, id, err) ? turn_take(id) : NULL;

	if (!turn || !call_find_sandbox(request, id, err))
		return false;
	if (gateway.backend->runs(call_of(request)->client))
		return (gateway.backend->snapshot ? share_snapshot : take_snapshot)(
			request, &name, with_memory, err);
	err_set(err, ERR_CONFLICT, "the sandbox '%s' is paused", id);
	return err_hint(err, "connect to it first, which resumes it");
}

/* A row's text is ID:TAG:NAME, with no name for a snapshot that has none. */
static cJSON *describe_row(const char *text, const void *unused)
{
	AUTO(free) char *copy = xstrdup(text);
	char *name = copy;
	const char *id = strsep(&name, ":"), *tag = strsep(&name, ":");

	(void)unused;
	return describe_snapshot(id, *name ? name : NULL, tag);
}

static void add_snapshots(struct strlist *rows, const struct stored *stored, const char *sandbox,
			  const char *wanted_tag)
{
	const cJSON *item;

	cJSON_ArrayForEach(item, stored->tags) {
		const char *tag = text_at(item, "tag");
		const char *source =
			text_at(stored_build(stored, text_at(item, "build")), "sandbox");

		if (source && (!sandbox || streq(sandbox, source)) &&
		    (!*wanted_tag || streq(wanted_tag, tag)) && stored_tag_counts(stored, item))
			add_row(rows, number_of(item, "createdAt"), "%s:%s:%s", stored->id, tag,
				stored->name ? stored->name : "");
	}
}

bool gateway_snapshot_list(struct request *request, struct err *err)
{
	const char *sandbox = strlist_get_env(&request->query, "sandboxID");
	const char *text = strlist_get_env(&request->query, "name");
	AUTO(free) char *folder = stored_folder(call_of(request)->key);
	AUTO(strlist_release) struct strlist names = { 0 };
	AUTO(strlist_release) struct strlist rows = { 0 };
	struct template_name name = { 0 };

	if (text ? !template_name_parse(text, &name, err) : !stored_list(folder, &names, err))
		return false;
	if (text)
		strlist_add(&names, name.name);
	for (size_t i = 0; i < names.count; i++) {
		AUTO(stored_release) struct stored stored = { 0 };

		if (stored_peek(&stored, folder, names.items[i]))
			add_snapshots(&rows, &stored, sandbox, name.tag);
	}
	return reply_rows(request, &rows, describe_row, NULL, err);
}
