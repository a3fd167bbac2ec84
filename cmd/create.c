/* esq create and esq recreate. */
#include <sodium.h>

#include "cmd/defining.h"
#include "cmd/sandboxes.h"
#include "image/pin.h"
#include "serve/named.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/history.h"
#include "vm/prepare.h"

/* Finds each fault that can be found without a VM, and then the image, preparing it if need be. */
static struct image *check_and_prepare(const struct definition *definition, struct err *err)
{
	AUTO(args_release) struct args args = { 0 };
	AUTO(store_close) struct store store = { 0 };
	struct vm_options options;

	if (!definition_to_options(definition, &args, &options, err) ||
	    !sandbox_check_options(&options, err) || !store_open(&store, &options.store, err))
		return NULL;
	return prepare_choose(&store, &options, err);
}

static bool create(const char *name, const struct definition *definition, const struct image *image,
		   struct err *err)
{
	AUTO(owner_release) struct owner *owner = named_claim_new(name, err);
	AUTO(free) char *pin = owner ? pinned_image_dir(owner->dir) : NULL;

	if (!owner)
		return false;
	if (pin_create(image, pin, err) && definition_write(definition, owner->dir, err) &&
	    start_claimed(owner, NULL, err))
		return true;
	named_remove(owner, &(struct err){ 0 });
	return false;
}

static bool start_existing(const char *name, const struct definition *wanted, struct err *err)
{
	AUTO(client_free) struct client *client = client_locate(name, err);
	AUTO(definition_release) struct definition existing = { 0 };

	if (!client || !definition_read(&existing, client->dir, err))
		return false;
	for (size_t i = 0; i < wanted->options.count; i++)
		if (!strlist_contains(&existing.options, wanted->options.items[i]))
			report_warning(
				"'%s' exists, so %s has no effect; `esq recreate` applies it", name,
				wanted->options.items[i]);
	return ensure_running(client, err);
}

static bool create_or_start(const char *name, const struct definition *definition, struct err *err)
{
	if (named_exists(name))
		return start_existing(name, definition, err);

	AUTO(image_close) struct image *image = check_and_prepare(definition, err);

	return image && create(name, definition, image, err);
}

static int create_run(const struct args *args, struct err *err)
{
	AUTO(definition_release) struct definition definition = { 0 };
	AUTO(free) char *made_up = xasprintf("box-%06x", randombytes_uniform(1U << 24));
	const char *name = client_default_name(args_operand(args, 0));

	if (!name)
		name = made_up;
	if (!named_check_name(name, err) || !definition_from_args(&definition, args, err) ||
	    !create_or_start(name, &definition, err))
		return -1;
	print_running(args, name);
	return 0;
}

const struct command cmd_create = {
	.name = "create",
	.operands = "[NAME]",
	.max_operands = 1,
	.summary = "Make a named sandbox that keeps its disk, and start it",
	.description =
		"It runs in the background until `esq stop`. Without NAME it gets a made-up one,\n"
		"which is printed. If the sandbox exists, it is only started.",
	.options = (const struct opt[]){ JSON_OPTION, { 0 } },
	.groups = (const struct opt_group *const[]){ DEFINING_OPTION_GROUPS, NULL },
	.run = create_run,
};

/* Options that are given take the place of the old ones of that name. */
static bool keep_old_options(struct definition *definition, const struct client *client,
			     struct err *err)
{
	AUTO(definition_release) struct definition old = { 0 };

	if (!definition_read(&old, client->dir, err))
		return err_hint(err, "remove it with `esq rm %s`, then create it", client->name);
	if (!definition->options.count && chdir(old.directory) == 0) {
		free(definition->directory);
		definition->directory = xstrdup(old.directory);
	}
	if (old.options.count && !streq(old.directory, definition->directory)) {
		err_set(err, ERR_CONFLICT, "the options of '%s' were given in %s", client->name,
			old.directory);
		return err_hint(err, "run this there, or use `esq rm` and `esq create`");
	}
	for (size_t i = 0; i < definition->options.count; i++)
		definition_drop_option(&old, definition->options.items[i]);
	strlist_add_all(&old.options, strlist_vector(&definition->options));
	strlist_release(&definition->options);
	strlist_add_all(&definition->options, strlist_vector(&old.options));
	return true;
}

static bool recreate(const struct args *args, const char *name, struct definition *definition,
		     struct err *err)
{
	AUTO(client_free) struct client *client = locate_named(name, err);

	if (!client || !keep_old_options(definition, client, err) ||
	    !confirm_removal(args, name, err))
		return false;

	/* Before the old one goes, so that a mistake loses nothing. */
	AUTO(image_close) struct image *image = check_and_prepare(definition, err);
	AUTO(owner_release) struct owner *old = image ? stop_and_claim(client, true, err) : NULL;

	return old && named_remove(old, err) && create(name, definition, image, err);
}

static int recreate_run(const struct args *args, struct err *err)
{
	AUTO(definition_release) struct definition definition = { 0 };
	const char *name = client_default_name(args_operand(args, 0));

	if (!definition_from_args(&definition, args, err))
		return -1;
	if (name && !named_exists(name)
		    ? !named_check_name(name, err) || !create_or_start(name, &definition, err)
		    : !recreate(args, name, &definition, err))
		return -1;
	print_running(args, name);
	return 0;
}

const struct command cmd_recreate = {
	.name = "recreate",
	.operands = "[NAME]",
	.max_operands = 1,
	.summary = "Remove a sandbox and make it afresh",
	.description = "It keeps its options, but for those that are given again. Its disk and\n"
		       "checkpoints are lost.",
	.options = (const struct opt[]){ { "force", 'f', NULL, "Do not ask first" },
					 JSON_OPTION,
					 { 0 } },
	.groups = (const struct opt_group *const[]){ DEFINING_OPTION_GROUPS, NULL },
	.run = recreate_run,
};
