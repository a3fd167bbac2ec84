#include "sandbox/fork.h"

#include <sodium.h>
#include <stdatomic.h>
#include <time.h>

#include "image/checkpoint.h"
#include "image/pin.h"
#include "sandbox/grants.h"
#include "sandbox/named.h"
#include "sandbox/ready.h"
#include "util/files.h"
#include "util/report.h"
#include "util/stock.h"
#include "util/text.h"
#include "util/thread.h"
#include "vm/history.h"

struct new_fork {
	struct owner *owner; /* NULL once it runs */
	cJSON *description;
	struct reports reports;
};

struct new_forks {
	const struct fork_request *request;
	const char *tag;
	struct sandbox_spec spec;
	struct ready_owner *ready; /* for the first, or NULL */
	struct new_fork forks[FORKS_MAX];
	const char *_Atomic failed_name; /* of the first that did not start */
	struct err failure;
};

/* A fork that never ran is not kept. */
static void new_forks_release(struct new_forks *new_forks)
{
	ready_owner_free(new_forks->ready);
	for (struct new_fork *fork = new_forks->forks; fork < new_forks->forks + FORKS_MAX;
	     fork++) {
		if (fork->owner)
			named_remove(fork->owner, &(struct err){ 0 });
		owner_release(fork->owner);
		cJSON_Delete(fork->description);
		reports_release(&fork->reports);
	}
	spec_release(&new_forks->spec);
}
#define auto_new_forks_release new_forks_release

static bool inherit_spec(struct sandbox_spec *spec, const struct fork_request *request,
			 struct err *err)
{
	if (request->running)
		*spec = grants_copy_spec(request->parent->grants, request->running);
	else if (!spec_read(spec, request->parent->dir, err))
		return false;

	/* A host's port can lead to one guest only. */
	strlist_release(&spec->grants.publish);
	spec_set_text(&spec->record.forked_from, request->parent_name);
	spec->record.created_at = time(NULL);
	spec->record.of_gateway = SWITCH_UNSET;
	return true;
}

static bool inherit_image(const char *home, const char *to_home, struct err *err)
{
	AUTO(free) char *from = pinned_image_dir(home);
	AUTO(free) char *to = pinned_image_dir(to_home);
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

bool copy_checkpoint(const char *home, const char *tag, const char *to_home, struct err *err)
{
	AUTO(checkpoint_close) struct checkpoint *checkpoint = checkpoint_open(home, tag, err);

	return checkpoint && inherit_image(home, to_home, err) && inherit_ca(home, to_home, err) &&
	       checkpoint_clone(checkpoint, to_home, err);
}

bool create_from_checkpoint(const char *name, const struct sandbox_spec *spec, const char *home,
			    const char *tag, bool disk_only, struct err *err)
{
	AUTO(owner_release) struct owner *owner = named_claim_new(name, err);
	AUTO(spec_release) struct sandbox_spec own = spec_copy(spec);
	const struct start_options options = { name, disk_only ? NULL : tag };

	if (!owner)
		return false;
	own.record.created_at = time(NULL);

	AUTO(cJSON_Delete) cJSON *description =
		copy_checkpoint(home, tag, owner->dir, err) && spec_write(&own, owner->dir, err)
			? start_owner(owner, &options, err)
			: NULL;

	if (!description)
		named_remove(owner, &(struct err){ 0 });
	return description != NULL;
}

static bool fill_homes(void *context, struct err *err)
{
	struct new_forks *new_forks = context;
	const struct fork_request *request = new_forks->request;
	AUTO(free) char *pin = pinned_image_dir(request->parent->dir);
	bool filled = (!request->running || pin_exists(pin) ||
		       pin_create(vm_info(request->running)->image, pin, err)) &&
		      inherit_spec(&new_forks->spec, request, err);

	if (request->tag && request->parent->ready_forks)
		new_forks->ready = stock_take(request->parent->ready_forks, request->tag, true);
	if (filled && !ready_owner_move_in(new_forks->ready, new_forks->forks[0].owner))
		ready_owner_free(take_ptr(&new_forks->ready));
	for (size_t i = 0; filled && i < request->names->count; i++) {
		const char *home = new_forks->forks[i].owner->dir;

		filled = ((!i && new_forks->ready) ||
			  copy_checkpoint(request->parent->dir, new_forks->tag, home, err)) &&
			 spec_write(&new_forks->spec, home, err);
	}
	return filled;
}

static bool fill_from_now(struct new_forks *new_forks, struct err *err)
{
	struct vm *parent = new_forks->request->running;

	if (!vm_checkpoint(parent, new_forks->tag, err))
		return false;

	bool filled = vm_with_history(parent, fill_homes, new_forks, err);

	vm_delete_checkpoint(parent, new_forks->tag, &(struct err){ 0 });
	return filled;
}

static bool fill(struct new_forks *new_forks, struct err *err)
{
	const struct fork_request *request = new_forks->request;

	if (!request->running)
		return fill_homes(new_forks, err);
	if (!request->tag)
		return fill_from_now(new_forks, err);
	return vm_with_history(request->running, fill_homes, new_forks, err);
}

static void warn_of_shared_mounts(const struct mount_list *mounts)
{
	for (size_t i = 0; i < mounts->count; i++)
		if (!mounts->items[i].read_only)
			report_warning(
				"the parent and its forks all write to %s, which is the host's",
				mounts->items[i].host_path);
}

/* The offer of --disk-only names the fork, which is about to be removed. */
static void explain_failed_fork(const struct new_forks *new_forks, size_t running, struct err *err)
{
	const struct fork_request *request = new_forks->request;

	*err = new_forks->failure;
	err_wrap(err, "cannot start the fork '%s'", new_forks->failed_name);
	if (!running && request->tag && request->parent_name && strstr(err->hint, "--disk-only"))
		err_hint(err,
			 "no fork was made; the parent can boot from the checkpoint's files with: "
			 "esq revert --disk-only %s %s",
			 request->parent_name, request->tag);
	else
		err_hint(err, "%zu of the %zu forks run, and the rest are removed", running,
			 request->names->count);
}

static void start_one(size_t index, void *context)
{
	struct new_forks *new_forks = context;
	struct new_fork *fork = &new_forks->forks[index];
	const struct start_options options = { new_forks->request->names->items[index],
					       new_forks->tag };
	struct err failure = { 0 };
	const char *none = NULL;

	if (new_forks->failed_name)
		return;
	reports_begin(&fork->reports);
	if (!index && new_forks->ready &&
	    !(fork->description = ready_owner_start(new_forks->ready, fork->owner)))
		disk_sweep_spares(fork->owner->dir);
	if (!fork->description)
		fork->description = start_owner(fork->owner, &options, &failure);
	reports_end(&fork->reports);
	if (fork->description)
		owner_release(take_ptr(&fork->owner));
	else if (atomic_compare_exchange_strong(&new_forks->failed_name, &none, options.name))
		new_forks->failure = failure;
}

static cJSON *start_all(struct new_forks *new_forks, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *reply = cJSON_CreateObject();
	cJSON *forks = json_add_array(reply, "forks");
	size_t count = new_forks->request->names->count;

	thread_for_each(count, start_one, new_forks);
	for (struct new_fork *fork = new_forks->forks; fork < new_forks->forks + count; fork++) {
		reports_pass_on(&fork->reports);
		if (fork->description)
			json_add(forks, NULL, take_ptr(&fork->description));
	}
	if (new_forks->failed_name) {
		explain_failed_fork(new_forks, (size_t)cJSON_GetArraySize(forks), err);
		return NULL;
	}
	warn_of_shared_mounts(&new_forks->spec.grants.mounts);
	return take_ptr(&reply);
}

struct fork_recipe {
	const char *home;
	char *tag;
	struct sandbox_spec spec;
};

static bool fill_ready(const char *home, const void *source, struct err *err)
{
	const struct fork_recipe *recipe = source;

	return copy_checkpoint(recipe->home, recipe->tag, home, err);
}

static void *make_ready(const void *source)
{
	const struct fork_recipe *recipe = source;
	AUTO(free) char *purpose =
		xasprintf("a fork of %s from %s", path_name(recipe->home), recipe->tag);

	return ready_owner_make(&recipe->spec, (struct start_options){ .checkpoint = recipe->tag },
				purpose, fill_ready, recipe);
}

static void free_recipe(void *source)
{
	struct fork_recipe *recipe = source;

	free(recipe->tag);
	spec_release(&recipe->spec);
	free(recipe);
}

struct stock *fork_stock_new(void)
{
	static const struct stock_maker maker = { make_ready, ready_owner_drop, free_recipe,
						  .shelves = 1 };

	return stock_new(&maker);
}

static void keep_ready(const struct new_forks *new_forks)
{
	const struct owner *parent = new_forks->request->parent;
	AUTO(free) char *dir = checkpoint_dir(parent->dir, new_forks->tag, &(struct err){ 0 });
	struct fork_recipe *recipe = xmalloc(sizeof(*recipe));

	*recipe = (struct fork_recipe){ parent->dir, xstrdup(new_forks->tag),
					ready_spec_of(&new_forks->spec) };
	stock_want(parent->ready_forks, new_forks->tag, dir, 1, recipe);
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
		if (!(new_forks.forks[i].owner = named_claim_new(request->names->items[i], err)))
			return NULL;

	/* Every fork would say the same. */
	AUTO(reports_release) struct reports reports = { 0 };

	reports_begin(&reports);

	cJSON *reply = fill(&new_forks, err) ? start_all(&new_forks, err) : NULL;

	reports_end(&reports);
	reports_pass_on(&reports);
	if (reply && request->tag && request->parent->ready_forks)
		keep_ready(&new_forks);
	if (reply)
		json_add_strings(reply, "warnings", strlist_vector(&reports.warnings));
	return reply;
}
