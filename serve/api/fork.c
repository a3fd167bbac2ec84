#include "serve/api/fork.h"

#include <sodium.h>

#include "image/pin.h"
#include "sandbox/named.h"
#include "serve/api/discovery.h"
#include "util/child.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"
#include "util/thread.h"
#include "vm/grants.h"
#include "vm/history.h"

struct new_forks {
	const struct fork_request *request;
	const char *tag;
	struct owner *owners[FORKS_MAX]; /* NULL once that fork runs */
};

/* A fork that never ran is not kept. */
static void new_forks_release(struct new_forks *new_forks)
{
	for (size_t i = 0; i < FORKS_MAX; i++) {
		if (new_forks->owners[i])
			named_remove(new_forks->owners[i], &(struct err){ 0 });
		owner_release(new_forks->owners[i]);
	}
}
#define auto_new_forks_release new_forks_release

static bool inherit_definition(struct definition *definition, const struct fork_request *request,
			       struct err *err)
{
	if (!definition_read(definition, request->home, err))
		return false;

	/* A host's port can lead to one guest only. */
	definition_drop_option(definition, "--publish");
	free(definition->forked_from);
	definition->forked_from = request->parent_name ? xstrdup(request->parent_name) : NULL;
	definition->created_at = time(NULL);
	return true;
}

static bool inherit_image(const struct fork_request *request, const char *to_home, struct err *err)
{
	AUTO(free) char *from = pinned_image_dir(request->home);
	AUTO(free) char *to = pinned_image_dir(to_home);

	if (request->running && !pin_exists(from) &&
	    !pin_create(sandbox_info(request->running)->image, from, err))
		return false;

	AUTO(image_close) struct image *image = pin_open(from, err);

	return image && pin_create(image, to, err);
}

/* Processes that go on in the fork trust the parent's CA. */
static bool inherit_ca(const char *home, const char *to_home, struct err *err)
{
	AUTO(free) char *from = named_ca_file(home);
	AUTO(free) char *to = named_ca_file(to_home);

	return !path_exists(from) || store_share_file(from, to, err);
}

static bool fill_homes(void *context, struct err *err)
{
	const struct new_forks *new_forks = context;
	const struct fork_request *request = new_forks->request;
	AUTO(checkpoint_close) struct checkpoint *checkpoint =
		checkpoint_open(request->home, new_forks->tag, err);
	AUTO(definition_release) struct definition definition = { 0 };
	bool filled = checkpoint && inherit_definition(&definition, request, err);

	for (size_t i = 0; filled && i < request->names->count; i++) {
		const char *home = new_forks->owners[i]->dir;

		filled = inherit_image(request, home, err) &&
			 inherit_ca(request->home, home, err) &&
			 grants_bequeath(request->running, request->home, home, err) &&
			 checkpoint_clone(checkpoint, home, err) &&
			 definition_write(&definition, home, err);
	}
	return filled;
}

static bool fill_from_now(struct new_forks *new_forks, struct err *err)
{
	struct sandbox *parent = new_forks->request->running;

	if (!sandbox_checkpoint(parent, new_forks->tag, err))
		return false;

	bool filled = sandbox_with_history(parent, fill_homes, new_forks, err);

	sandbox_delete_checkpoint(parent, new_forks->tag, &(struct err){ 0 });
	return filled;
}

static bool fill(struct new_forks *new_forks, struct err *err)
{
	const struct fork_request *request = new_forks->request;

	if (!request->running)
		return fill_homes(new_forks, err);
	if (!request->tag)
		return fill_from_now(new_forks, err);
	return sandbox_with_history(request->running, fill_homes, new_forks, err);
}

static void *reap(void *pid)
{
	child_wait((pid_t)(intptr_t)pid);
	return NULL;
}

/* A fork's owner is our child, and may end long before we do. With no thread it stays a zombie. */
static void reap_later(const cJSON *fork)
{
	int64_t pid;

	if (json_int(json_get(fork, "pid"), 1, INT32_MAX, &pid))
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): a number, as a thread's argument */
		thread_create(NULL, reap, (void *)(intptr_t)pid, &(struct err){ 0 });
}

static void warn_of_shared_mounts(const cJSON *fork)
{
	const cJSON *mount;

	cJSON_ArrayForEach(mount, json_get(fork, "mounts"))
		if (mount_writes_to_host(mount))
			report_warning(
				"the parent and its forks all write to %s, which is the host's",
				json_string(json_get(mount, "hostPath")));
}

static cJSON *start_all(struct new_forks *new_forks, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *reply = cJSON_CreateObject();
	cJSON *forks = json_add_array(reply, "forks");
	const struct strlist *names = new_forks->request->names;

	for (size_t i = 0; i < names->count; i++) {
		cJSON *fork = named_start(new_forks->owners[i], new_forks->tag, err);

		if (!fork) {
			err_wrap(err, "cannot start the fork '%s'", names->items[i]);
			err_hint(err, "%zu of the %zu forks run, and the rest are removed", i,
				 names->count);
			return NULL;
		}
		owner_release(take_ptr(&new_forks->owners[i]));
		if (new_forks->request->running)
			reap_later(fork);
		json_add(forks, NULL, fork);
	}
	warn_of_shared_mounts(forks->child);
	return take_ptr(&reply);
}

cJSON *fork_sandbox(const struct fork_request *request, struct err *err)
{
	AUTO(free) char *own_tag = xasprintf("fork-%08x", randombytes_random());
	AUTO(new_forks_release) struct new_forks new_forks = { request, request->tag ? request->tag
										     : own_tag };

	if (!request->names->count || request->names->count > FORKS_MAX) {
		err_set(err, ERR_INVALID, "one call makes from 1 to %d forks", FORKS_MAX);
		return NULL;
	}
	for (size_t i = 0; i < request->names->count; i++)
		if (!(new_forks.owners[i] = named_claim_new(request->names->items[i], err)))
			return NULL;

	/* Every fork would say the same. */
	AUTO(reports_release) struct reports reports = { 0 };

	reports_begin(&reports);

	cJSON *reply = fill(&new_forks, err) ? start_all(&new_forks, err) : NULL;

	reports_end(&reports);
	reports_pass_on(&reports);
	if (reply)
		json_add_strings(reply, "warnings", strlist_vector(&reports.warnings));
	return reply;
}
