#include "serve/api/fork.h"

#include <sodium.h>

#include "image/pin.h"
#include "sandbox/named.h"
#include "serve/api/discovery.h"
#include "util/child.h"
#include "util/files.h"
#include "util/text.h"
#include "util/thread.h"
#include "vm/grants.h"
#include "vm/history.h"

struct brood {
	const struct fork_order *order;
	const char *tag;
	struct owner *owners[FORKS_MAX]; /* NULL once that fork runs */
};

/* A fork that never ran is not kept. */
static void brood_release(struct brood *brood)
{
	for (size_t i = 0; i < FORKS_MAX; i++) {
		if (brood->owners[i])
			named_remove(brood->owners[i], &(struct err){ 0 });
		owner_release(brood->owners[i]);
	}
}
#define auto_brood_release brood_release

static bool inherit_definition(struct definition *definition, const struct fork_order *order,
			       struct err *err)
{
	if (!definition_read(definition, order->home, err))
		return false;

	/* A host's port can lead to one guest only. */
	definition_drop_option(definition, "--publish");
	free(definition->forked_from);
	definition->forked_from = order->parent_name ? xstrdup(order->parent_name) : NULL;
	definition->created_at = time(NULL);
	return true;
}

static bool inherit_image(const struct fork_order *order, const char *to_home, struct err *err)
{
	AUTO(free) char *from = pinned_image_dir(order->home);
	AUTO(free) char *to = pinned_image_dir(to_home);

	if (order->running && !pin_exists(from) &&
	    !pin_create(sandbox_info(order->running)->image, from, err))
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
	const struct brood *brood = context;
	const struct fork_order *order = brood->order;
	AUTO(checkpoint_close) struct checkpoint *checkpoint =
		checkpoint_open(order->home, brood->tag, err);
	AUTO(definition_release) struct definition definition = { 0 };
	bool filled = checkpoint && inherit_definition(&definition, order, err);

	for (size_t i = 0; filled && i < order->names->count; i++) {
		const char *home = brood->owners[i]->dir;

		filled = inherit_image(order, home, err) && inherit_ca(order->home, home, err) &&
			 grants_bequeath(order->running, order->home, home, err) &&
			 checkpoint_clone(checkpoint, home, err) &&
			 definition_write(&definition, home, err);
	}
	return filled;
}

static bool fill_from_now(struct brood *brood, struct err *err)
{
	struct sandbox *parent = brood->order->running;

	if (!sandbox_checkpoint(parent, brood->tag, err))
		return false;

	bool filled = sandbox_with_history(parent, fill_homes, brood, err);

	sandbox_delete_checkpoint(parent, brood->tag, &(struct err){ 0 });
	return filled;
}

static bool fill(struct brood *brood, struct err *err)
{
	const struct fork_order *order = brood->order;

	if (!order->running)
		return fill_homes(brood, err);
	if (!order->tag)
		return fill_from_now(brood, err);
	return sandbox_with_history(order->running, fill_homes, brood, err);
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

static void warn_of_shared_mounts(const cJSON *fork, cJSON *warnings)
{
	const cJSON *mount;

	cJSON_ArrayForEach(mount, json_get(fork, "mounts")) {
		AUTO(free) char *warning =
			xasprintf("the parent and its forks all write to %s, which is the host's",
				  json_string(json_get(mount, "hostPath")));

		if (mount_writes_to_host(mount))
			json_add_string(warnings, NULL, warning);
	}
}

static cJSON *start_all(struct brood *brood, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *reply = cJSON_CreateObject();
	cJSON *forks = json_add_array(reply, "forks");
	const struct strlist *names = brood->order->names;

	for (size_t i = 0; i < names->count; i++) {
		cJSON *fork = named_start(brood->owners[i], brood->tag, -1, err);

		if (!fork) {
			err_wrap(err, "cannot start the fork '%s'", names->items[i]);
			err_hint(err, "%zu of the %zu forks run, and the rest are removed", i,
				 names->count);
			return NULL;
		}
		owner_release(take_ptr(&brood->owners[i]));
		if (brood->order->running)
			reap_later(fork);
		json_add(forks, NULL, fork);
	}
	warn_of_shared_mounts(forks->child, json_add_array(reply, "warnings"));
	return take_ptr(&reply);
}

cJSON *fork_sandbox(const struct fork_order *order, struct err *err)
{
	AUTO(free) char *own_tag = xasprintf("fork-%08x", randombytes_random());
	AUTO(brood_release) struct brood brood = { order, order->tag ? order->tag : own_tag };

	if (!order->names->count || order->names->count > FORKS_MAX) {
		err_set(err, ERR_INVALID, "one call makes from 1 to %d forks", FORKS_MAX);
		return NULL;
	}
	for (size_t i = 0; i < order->names->count; i++)
		if (!(brood.owners[i] = named_claim_new(order->names->items[i], err)))
			return NULL;
	return fill(&brood, err) ? start_all(&brood, err) : NULL;
}
