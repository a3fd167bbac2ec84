#include "vm/build/import_disk.h"

#include "image/base.h"
#include "image/export.h"
#include "util/files.h"
#include "util/text.h"

struct publishing {
	const struct store *store;
	const struct vm_options *options;
	const struct draft_plan *plan;
	const char *entry;
};

static void draft_release(struct draft *draft)
{
	free(draft->disk);
	free(draft->scratch);
	free(draft->distribution);
	free(draft->user);
	free(draft->workdir);
	strlist_release(&draft->env);
	image_close(draft->helper);
}
#define auto_draft_release draft_release

/* Commands start faster if they need not become anybody. */
static bool is_root(const char *user)
{
	for (const char *const *name = STRINGS("root", "0", "root:root", "0:0"); *name; name++)
		if (!user || streq(user, *name))
			return true;
	return false;
}

static bool finish(const char *staging, const struct draft *draft, const struct draft_plan *plan,
		   struct err *err)
{
	AUTO(free) char *kernel = path_join(staging, BASE_KERNEL);
	AUTO(free) char *initrd = path_join(staging, BASE_INITRD);
	const struct base_description description = {
		.name = plan->name,
		.label = plan->label,
		.distribution = draft->distribution ? draft->distribution : "",
		.arch = draft->helper->arch,
		.env = strlist_vector(&draft->env),
		.user = is_root(draft->user) ? NULL : draft->user,
		.workdir = draft->workdir,
		.own_init = plan->own_init,
	};

	/* It gets a kernel of its own, so that it outlives the cache. */
	return remove_tree(draft->scratch, err) &&
	       store_share_file(draft->helper->kernel, kernel, err) &&
	       store_share_file(draft->helper->initrd, initrd, err) &&
	       base_finish(staging, &description, err);
}

static bool build_image(const char *staging, void *context, struct err *err)
{
	const struct publishing *self = context;
	const struct draft_plan *plan = self->plan;
	AUTO(draft_release) struct draft draft = {
		.store = self->store,
		.options = self->options,
		.disk = path_join(staging, BASE_DISK),
		.scratch = path_join(staging, "scratch"),
	};

	return import_check_free(self->entry, plan->when_taken == TAKEN_REPLACE, err) &&
	       make_dirs(draft.scratch, err) && plan->fill(&draft, plan->context, err) &&
	       finish(staging, &draft, plan, err);
}

char *draft_publish(const struct store *store, const struct vm_options *options,
		    const struct draft_plan *plan, struct err *err)
{
	if (!base_check_new_name(plan->name, err))
		return NULL;

	AUTO(free) char *entry = base_imported_entry(store, plan->name);
	struct publishing self = { store, options, plan, entry };

	if (plan->when_taken != TAKEN_KEEP)
		return store_replace(entry, build_image, &self, err) ? take_ptr(&entry) : NULL;

	AUTO(close) int hold = store_ensure(entry, build_image, &self, err);

	return hold < 0 ? NULL : take_ptr(&entry);
}
